"""The base class through which built-in plugins implement `bb.Stateful`."""

import inspect
from typing import Any, Self

type State = dict[str, Any]


class ExplicitState:
    """Gives the constructor's parameters as state, with whatever a subclass has fitted.

    Each plugin declares its own `state_version`, and keeps each parameter in an attribute of the
    same name. The keys of its state are stored in users' model files. To change them, raise
    `state_version` and convert the earlier versions in `from_state`.
    """

    def get_state(self) -> State:
        """Return the parameters and the fitted state, as plain values and arrays."""
        names = inspect.signature(type(self)).parameters
        parameters = {name: getattr(self, name) for name in names}
        return {"parameters": parameters, **self._get_fitted_state()}

    @classmethod
    def from_state(cls, state: State, version: int) -> Self:
        """Return the plugin that gave `state` when its `state_version` was `version`."""
        plugin = cls(**state["parameters"])
        plugin._set_fitted_state(state)
        return plugin

    def _get_fitted_state(self) -> State:
        return {}

    def _set_fitted_state(self, state: State) -> None:
        pass
