"""What a recommender works out from its artifact, each piece once and only when a call needs it."""

import copy
import functools
from dataclasses import replace

import polars as pl

from penchant.data.attributes.features import Encoder, Features, features_of
from penchant.data.ids import Ids
from penchant.engine.artifact import ModelArtifact
from penchant.models.content.content_similarity import ContentFit, ContentSimilarity
from penchant.models.context import FitContext
from penchant.ranking.explanations import ReasonFormatter
from penchant.ranking.filters import Rules
from penchant.ranking.query_builder import QueryBuilder
from penchant.ranking.rerank.diversity import Reranker
from penchant.ranking.rerank.exploration import Feedback, Posterior
from penchant.runtime.options import Repeats, checked


class Engine:
    def __init__(self, artifact: ModelArtifact) -> None:
        self.artifact = artifact
        self.user_ids, self.item_ids = Ids(artifact.users["user_id"]), Ids(artifact.items["item_id"])
        self.user_rules = Rules(artifact.users, self.user_ids)
        self.item_rules = Rules(artifact.items, self.item_ids)
        described = features_of(artifact.user_encoder, artifact.users)
        self.query_builder = QueryBuilder(artifact.ranker.histories, self.user_ids, self.item_ids, described)
        self.reranker = Reranker(artifact.ranker, artifact.items, artifact.unfitted_items, artifact.repeats)

    def repeats(self, asked: Repeats | None) -> Repeats:
        return self.artifact.repeats if asked is None else checked("repeats", asked, Repeats)

    @property
    def feedback(self) -> Feedback:
        return self.artifact.feedback or Feedback.none(len(self.item_ids))

    def with_feedback(self, feedback: Feedback) -> Engine:
        """Keeps all that has been worked out, but the posterior."""
        changed = copy.copy(self)
        changed.artifact = replace(self.artifact, feedback=feedback)
        vars(changed).pop("posterior", None)
        return changed

    def with_items(self, table: pl.DataFrame) -> Engine:
        """For the same items, with other numbers or flags. Only the rules look at those anew."""
        changed = copy.copy(self)
        changed.artifact, changed.item_rules = (
            replace(self.artifact, items=table),
            Rules(table, self.item_ids),
        )
        return changed

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.feedback, self.reranker.frontier)

    @functools.cached_property
    def item_encoder(self) -> Encoder:
        """The model's own or, if it uses no features, one learnt from the item table."""
        return self.artifact.item_encoder or Encoder.fit(self.artifact.items, self.artifact.item_kinds)

    @functools.cached_property
    def content(self) -> ContentFit | None:
        ranker = self.artifact.ranker
        if isinstance(ranker.fitted, ContentFit):
            return ranker.fitted
        context = FitContext(items=Features(self.item_encoder, self.artifact.items))
        return ContentSimilarity().fit(ranker.histories, context) if self.item_encoder.columns else None

    @functools.cached_property
    def reason_formatter(self) -> ReasonFormatter:
        encoder = self.artifact.item_encoder
        return ReasonFormatter(self.artifact.items, encoder.names() if encoder else [])
