"""Recording what a comparison omits, so that the leaderboard or an error message can list it."""

from collections.abc import Iterable

from bearingbench.api.errors import InputError


class Omissions:
    """The names that are omitted from a comparison, grouped by reason and then by kind."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, dict[str, None]]] = {}

    def add_names(
        self, kind: str, names: Iterable[str], reason: str = "not every run has them"
    ) -> None:
        """Record that `names` of a `kind`, such as "metrics", are omitted for `reason`."""
        for name in names:
            self._names.setdefault(reason, {}).setdefault(kind, {})[name] = None

    def format_notes(self) -> list[str]:
        """Return one sentence for each reason."""
        notes = []
        for reason, names_by_kind in self._names.items():
            lists = [f"{kind}: {', '.join(names)}" for kind, names in names_by_kind.items()]
            notes.append(f"Left out, since {reason}: {'; '.join(lists)}.")
        return notes

    def build_error(self, kind: str) -> InputError:
        """Return the error for runs that share nothing of a `kind`, such as "unit"."""
        return InputError("\n".join([f"the runs have no {kind} in common.", *self.format_notes()]))
