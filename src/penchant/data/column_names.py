"""Recognising and matching the names of columns."""

import re
from collections.abc import Collection, Iterable

Column = str | int | bool | None
"""A column's name, or its position from 1. None recognises it by name, and False takes none."""

ID_SUFFIX = "(id|ids|uuid|guid|no|nr|num|number|code|key|idx|index|hash)"
_USER = "(user|customer|cust|client|member|visitor|reviewer|reader|listener|viewer|player|subscriber)"
_ITEM = (
    "(item|lineitem|product|movie|film|book|article|artist|song|track|album|video|game|recipe|anime|show|"
    "business|course|post|news|content|listing|joke|venue|place|stock|sku|isbn|asin|ean|upc)"
)
_EVENT = (
    "(event|invoice|order|purchase|transaction|review|rating|click|view|visit|interaction|sale|"
    "unix|unixreview|created|creation)"
)

# For each role, the usual names in falling order of certainty. The first pattern to match decides.
ROLE_NAMES = {
    "user": (
        f"({_USER}|account|buyer|shopper|person|profile|household){ID_SUFFIX}|uid|user",
        _USER,
        f"{_USER}(name|email)|email",
        f"session{ID_SUFFIX}?",
    ),
    "item": (f"{_ITEM}{ID_SUFFIX}|iid|item|sku|isbn(10|13)?|asin", _ITEM, f"{_ITEM}(name|title)|title"),
    "rating": (f"({_ITEM}|user|star|review)?ratings?|stars", "(review)?score|overall|grade"),
    "weight": (
        "weight|(order|item|lineitem)?(quantity|qty)|units|strength|confidence|count|"
        "(num|n)?(play|listen|click|view|purchase)(s|count)",
    ),
    "time": (
        f"{_EVENT}?(timestamp|datetime|date|time|ts)(utc|ms)?|"
        "(created|rated|ordered|purchased|viewed|clicked|watched|played|occurred)(at|on)",
        "when|day|epoch",
    ),
}
ROLES = tuple(ROLE_NAMES)

_ID, _NUMBER = "(id|uuid|guid|key|hash|token)", "(no|nr|num|number|code|ref)"
_TYPE = "(event|action|behaviou?r|interaction|activity|feedback)"
# The same for the roles that a log can do without. These names alone do not show that a line is a header.
_OPTIONAL_NAMES = {
    "session": (
        f"session{_ID}",
        f"(user|ga|web)?session({ID_SUFFIX}|token)?",
        f"visit{_ID}",
        f"visit{_NUMBER}",
    ),
    "basket": (
        f"basket({_ID}|{_NUMBER})?",
        f"order{_ID}",
        f"invoice({_ID}|{_NUMBER})?",
        f"order{_NUMBER}",
        f"(transaction|txn|receipt)({_ID}|{_NUMBER})",
        f"(cart|checkout){_ID}",
    ),
    "event": ("eventtype", f"{_TYPE}(type|kind)", f"(?!feedback$){_TYPE}(name)?", "type|feedback"),
}
OPTIONAL_ROLES = tuple(_OPTIONAL_NAMES)

_TITLE = f"{_ITEM}?(title|name|description)"
_ATTRIBUTE = (
    f"{_TITLE}|{_ITEM}?(category|categories|subcategory|genres?|brand|department|author|director|"
    "publisher|artist|colou?r)|(unit|item|product)?price"
)


def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _without_separators(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)[-.](?=\w)", "", name.casefold())


def matching_column(name: str, columns: Collection[str]) -> str | None:
    """The one column that a user's name for it can mean.

    Case and word separators may differ, and the column's punctuation may be left out. Punctuation that the
    column lacks is never dropped: `~in_stock` or `(price` means something else to whoever wrote it.
    """
    if name in columns:
        return name
    wanted = _without_separators(name)
    for form in (_without_separators, plain):
        if alike := [column for column in columns if form(column) == wanted]:
            return alike[0] if len(alike) == 1 else None
    return None


_KNOWN = re.compile(
    "|".join([_ATTRIBUTE, "id", *(pattern for tiers in ROLE_NAMES.values() for pattern in tiers)])
)


def is_known_name(name: str) -> bool:
    """Whether a cell reads like the header of a log, or of an item or user table."""
    return bool(_KNOWN.fullmatch(plain(name)))


def is_item_attribute(name: str) -> bool:
    return bool(re.fullmatch(_ATTRIBUTE, plain(name)))


def given_names(*columns: Column) -> list[str]:
    """Those that are names, and not positions."""
    return [name for name in columns if isinstance(name, str) and not name.isdecimal()]


def title_column(columns: Iterable[str]) -> str | None:
    """The column that best names an item to a person."""
    titles = [name for name in columns if re.fullmatch(_TITLE, plain(name))]
    return min(titles, key=lambda name: plain(name).endswith("description"), default=None)


def _bare_names(columns: Iterable[str]) -> dict[str, str]:
    # A reader renames the second of two equal names; both are candidates.
    return {name: plain(re.sub(r"_duplicated_\d+$", "", name)) for name in columns}


def optional_candidates(role: str, columns: Iterable[str]) -> list[list[str]]:
    """The columns whose names suggest an optional role, in groups of falling certainty."""
    names, tiers = _bare_names(columns), []
    for pattern in _OPTIONAL_NAMES[role]:
        if found := [name for name, bare in names.items() if re.fullmatch(pattern, bare)]:
            tiers.append(found)
            names = {name: bare for name, bare in names.items() if name not in found}
    return tiers


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest `role` most strongly."""
    if role in OPTIONAL_ROLES:
        return next(iter(optional_candidates(role, columns)), [])
    names = _bare_names(columns)
    for pattern in ROLE_NAMES[role]:
        if found := [name for name, bare in names.items() if re.fullmatch(pattern, bare)]:
            if any(re.fullmatch(role + ID_SUFFIX, names[name]) for name in found):
                found = [name for name in found if names[name] != role]
            return found
    return []
