"""Clusters' names in a finished page, so that they can be changed without making the page again."""

import html
import re
from collections.abc import Mapping

_CHIP = re.compile(r'(<span class="chip" style="--color: #\w+">(\d+))(?: <span class="name">[^<]*</span>)?')


def with_names(page: str, names: Mapping[int, str]) -> str:
    """The page with each cluster's name beside its id, in place of any earlier one."""

    def chip(match: re.Match[str]) -> str:
        name = names.get(int(match[2]))
        return match[1] if name is None else f'{match[1]} <span class="name">{html.escape(name)}</span>'

    return _CHIP.sub(chip, page)
