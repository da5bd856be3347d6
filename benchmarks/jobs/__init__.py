"""Each job yields the rows of one table."""

from benchmarks.jobs import (
    choice,
    cold_start,
    collaborative,
    evaluation,
    factors,
    lists,
    reading,
    shaping,
    startup,
)

JOBS = {
    "ials": factors.implicit_als,
    "sgd": factors.stochastic_descent,
    "als": factors.explicit_als,
    "bayes-mf": factors.bayesian,
    "knn": collaborative.item_knn,
    "ease": collaborative.ease,
    "bpr": collaborative.bpr,
    "rating-defaults": factors.default_accuracy,
    "ranking-defaults": collaborative.default_accuracy,
    "choice": choice.choice,
    "tags": cold_start.tags,
    "new-items": cold_start.new_items,
    "no-harm": cold_start.no_harm,
    "new-users": cold_start.new_users,
    "update": cold_start.update,
    "lists": lists.top_ten,
    "dials": shaping.dials,
    "exploration": shaping.exploration,
    "rules": shaping.rules,
    "read": reading.csv_to_data_set,
    "read-scaling": reading.scaling,
    "metrics": evaluation.five_metrics,
    "startup": startup.start_up,
}
