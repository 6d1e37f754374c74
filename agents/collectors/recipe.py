"""All that it takes to make an env again, in this process or in another."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    name: str  # empty, for whatever an env server serves
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    info_keys: tuple[str, ...] = ()  # what each step passes on from its `info`

    def to_json(self) -> dict[str, Any]:
        """Leaves out what is at its default, so that a server of the first release can answer."""
        chosen = {k: v for k, v in self._asdict().items() if v != self._field_defaults.get(k, v)}
        return chosen | {"env": self.name or None, "kwargs": self.kwargs}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Recipe":
        recipe = cls(
            data["env"] or "", **{key: data[key] for key in cls._fields[1:] if key in data}
        )
        return recipe._replace(info_keys=tuple(recipe.info_keys))
