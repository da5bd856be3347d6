"""What a recommender works out from its contents, each piece once and only when a call needs it."""

import copy
import functools
from dataclasses import replace

import polars as pl

from penchant.data.features import Encoder, Features, features_of
from penchant.data.ids import Ids
from penchant.models.content_similarity import ContentFit, ContentSimilarity
from penchant.models.given import Given
from penchant.options import checked
from penchant.ranking.askers import Askers
from penchant.ranking.exploration import Feedback, Posterior
from penchant.ranking.ranker import Repeats
from penchant.ranking.reasons import Wording
from penchant.ranking.rules import Rules
from penchant.ranking.shaping import Shaper
from penchant.store.artifact import Contents


class Derived:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.user_ids, self.item_ids = Ids(contents.users["user_id"]), Ids(contents.items["item_id"])
        self.user_rules = Rules(contents.users, self.user_ids)
        self.item_rules = Rules(contents.items, self.item_ids)
        described = features_of(contents.user_encoder, contents.users)
        self.askers = Askers(contents.ranker.histories, self.user_ids, self.item_ids, described)
        self.shaper = Shaper(contents.ranker, contents.items, contents.unfitted_items, contents.repeats)

    def repeats(self, asked: Repeats | None) -> Repeats:
        return self.contents.repeats if asked is None else checked("repeats", asked, Repeats)

    @property
    def feedback(self) -> Feedback:
        return self.contents.feedback or Feedback.none(len(self.item_ids))

    def with_feedback(self, feedback: Feedback) -> Derived:
        """Keeps all that has been worked out, but the posterior."""
        changed = copy.copy(self)
        changed.contents = replace(self.contents, feedback=feedback)
        vars(changed).pop("posterior", None)
        return changed

    def with_items(self, table: pl.DataFrame) -> Derived:
        """For the same items, with other numbers or flags. Only the rules look at those anew."""
        changed = copy.copy(self)
        changed.contents, changed.item_rules = (
            replace(self.contents, items=table),
            Rules(table, self.item_ids),
        )
        return changed

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.feedback, self.shaper.frontier)

    @functools.cached_property
    def item_encoder(self) -> Encoder:
        """The model's own or, if it uses no features, one learnt from the item table."""
        return self.contents.item_encoder or Encoder.fit(self.contents.items, self.contents.item_kinds)

    @functools.cached_property
    def content(self) -> ContentFit | None:
        ranker = self.contents.ranker
        if isinstance(ranker.fitted, ContentFit):
            return ranker.fitted
        given = Given(items=Features(self.item_encoder, self.contents.items))
        return ContentSimilarity().fit(ranker.histories, given) if self.item_encoder.columns else None

    @functools.cached_property
    def wording(self) -> Wording:
        encoder = self.contents.item_encoder
        return Wording(self.contents.items, encoder.names() if encoder else [])
