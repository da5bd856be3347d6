"""Each job yields the rows of one table."""

from benchmarks.jobs import factors, lists, startup

JOBS = {
    "ials": factors.implicit_als,
    "sgd": factors.stochastic_descent,
    "als": factors.explicit_als,
    "mf-defaults": factors.default_accuracy,
    "lists": lists.top_ten,
    "startup": startup.start_up,
}
