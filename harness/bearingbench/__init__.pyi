# The public API. __init__.py reads its names from here.
from bearingbench.api.context import report_progress as report_progress
from bearingbench.api.context import spare_cores as spare_cores
from bearingbench.api.contracts import Dataset as Dataset
from bearingbench.api.contracts import Detector as Detector
from bearingbench.api.contracts import Metric as Metric
from bearingbench.api.contracts import Preprocessor as Preprocessor
from bearingbench.api.errors import InputError as InputError
from bearingbench.api.errors import Unsuitable as Unsuitable
from bearingbench.api.errors import suggestion as suggestion
from bearingbench.api.figure import Figure as Figure
from bearingbench.api.hookspecs import hookimpl as hookimpl
from bearingbench.api.outcome import Outcome as Outcome
from bearingbench.api.outcome import Timeline as Timeline
from bearingbench.api.plugin import Plugin as Plugin
from bearingbench.api.plugin import dataset as dataset
from bearingbench.api.plugin import detector as detector
from bearingbench.api.plugin import metric as metric
from bearingbench.api.plugin import preprocessor as preprocessor
from bearingbench.api.readers import Reader as Reader
from bearingbench.api.readers import Readers as Readers
from bearingbench.api.readers import decode as decode
from bearingbench.api.readers import natural_order as natural_order
from bearingbench.api.records import Label as Label
from bearingbench.api.records import Record as Record
from bearingbench.api.records import Recording as Recording
from bearingbench.api.records import Signal as Signal
from bearingbench.api.windows import Windows as Windows
from bearingbench.kit.check import assert_sound as assert_sound
from bearingbench.kit.check import check as check
from bearingbench.results.run import Run as Run
from bearingbench.results.run import load as load
from bearingbench.runner import run as run
from bearingbench.scoring import score as score

__version__: str
