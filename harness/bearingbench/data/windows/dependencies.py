"""The dependencies between preprocessors, from the views that each one needs and gives."""

from collections.abc import Iterable

from bearingbench.api.tags import RECORD_FIELDS
from bearingbench.config.benchmark import ConfiguredPreprocessor, PreprocessorChain


def select_required_preprocessors(
    preprocessors: PreprocessorChain, needs: Iterable[str]
) -> PreprocessorChain | None:
    """Return the `preprocessors` that affect the views in `needs`, or None if one is missing."""
    required, supplied, selected = set(needs), set(), []
    for preprocessor in reversed(preprocessors):
        output = preprocessor.tags.gives
        gives_required_speed = preprocessor.tags.gives_speed and "shaft_hz" in required
        if output not in required and not gives_required_speed:
            continue
        selected.append(preprocessor)
        supplied.add(output)
        if not should_append_features(preprocessor):
            required.discard(output)
        required.update(preprocessor.tags.needs)
        supplied.difference_update(preprocessor.tags.needs)
    missing = required - supplied - {"signal", *RECORD_FIELDS}
    return None if missing else tuple(reversed(selected))


def list_required_fields(preprocessors: PreprocessorChain, needs: Iterable[str]) -> list[str]:
    """Return the `Record` fields that `preprocessors` and a detector with `needs` require."""
    required = set(needs)
    for preprocessor in reversed(preprocessors):
        if preprocessor.tags.gives_speed:
            required.discard("shaft_hz")
        required.update(preprocessor.tags.needs)
    return [name for name in RECORD_FIELDS if name in required]


def should_append_features(preprocessor: ConfiguredPreprocessor) -> bool:
    """Return whether `preprocessor` adds feature columns. One that reads features replaces them."""
    return preprocessor.tags.gives == "features" and "features" not in preprocessor.tags.needs


def count_filters(preprocessors: PreprocessorChain) -> int:
    """Return the number of `preprocessors` that work on whole records. These come first."""
    return sum(preprocessor.tags.on_records for preprocessor in preprocessors)


def get_lineage(preprocessors: PreprocessorChain, index: int) -> PreprocessorChain:
    """Return `preprocessors[index]`, preceded by the preprocessors that it depends on."""
    preprocessor = preprocessors[index]
    dependencies = select_required_preprocessors(preprocessors[:index], preprocessor.tags.needs)
    return (*(dependencies or ()), preprocessor)


def get_cacheable_lineages(preprocessors: PreprocessorChain) -> list[PreprocessorChain]:
    """Return the lineages in `preprocessors` that need no fit, whose output all cells share."""
    first_index = max(count_filters(preprocessors) - 1, 0)  # all filters give one output
    indices = range(first_index, len(preprocessors))
    lineages = (get_lineage(preprocessors, index) for index in indices)
    return [lineage for lineage in lineages if not is_trainable(lineage)]


def is_trainable(preprocessors: PreprocessorChain) -> bool:
    """Return whether any of `preprocessors` is fitted on training data."""
    return any(preprocessor.tags.learns for preprocessor in preprocessors)


def is_random(preprocessors: PreprocessorChain) -> bool:
    """Return whether the output of `preprocessors` may depend on the seed."""
    return not all(preprocessor.tags.deterministic for preprocessor in preprocessors)


def format_preprocessor_names(preprocessors: PreprocessorChain) -> str:
    """Return the labels of `preprocessors`, joined as in "resample+stft", or "none"."""
    return "+".join(preprocessor.label for preprocessor in preprocessors) or "none"


def get_preprocessor_keys(preprocessors: PreprocessorChain) -> tuple[str, ...]:
    """Return the cache key of each of `preprocessors`."""
    return tuple(preprocessor.key for preprocessor in preprocessors)
