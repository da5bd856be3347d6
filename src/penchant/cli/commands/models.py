from penchant.cli.output import Output
lazy from penchant.models import named, reference


def models(model: str | None = None, /, *, output: Output = Output()) -> None:
    """List the models and their options.

    Args:
        model: Show this model's options, which fit takes as --set NAME=VALUE.
    """

    output.write([reference.models_table() if model is None else reference.options_table(named(model))])
