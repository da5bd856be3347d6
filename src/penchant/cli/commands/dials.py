from penchant.cli.arguments import Length, MeasuredTask, ModelFile, Reading, Repeats
from penchant.cli.output import Output
lazy import penchant as pc


def dials(
    model: ModelFile,
    test: str,
    /,
    *,
    task: MeasuredTask = None,
    k: Length = 10,
    repeats: Repeats = None,
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Show what diversity, novelty and exploration cost and gain, on a test set.

    Args:
        test: Rows that the model was not fitted on.
    """

    output.check()
    reading.protect([test], output.output)
    output.write([pc.dials(pc.load(model), reading.read(test), k, task=task, repeats=repeats)])
