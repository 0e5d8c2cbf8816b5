"""Each defect fails its own check and no other. The plugins of a kind are checked in one call."""

from support.project import make_detector_source

import bearingbench as bb

FIT_MEAN = "self.mean = train.features.mean(axis=0)"
CENTERED_RMS = "(windows.features - self.mean)[:, 6]"
IS_IN_TEST_PROCESS = "('pytest' in __import__('sys').modules)"


def assert_only_expected_checks_fail(project, make_source, cases):
    """Each case is the one check that must fail, or None, then the arguments of `make_source`."""
    sources, expected = [], {}
    for index, (failing_check, *arguments) in enumerate(cases):
        sources.append(make_source(f"case{index}", *arguments))
        expected[f"case{index}"] = [failing_check] if failing_check else []
    failed_checks = {}
    for finding in bb.check(project.write_plugin("".join(sources))):
        plugin_failures = failed_checks.setdefault(finding.plugin, [])
        if finding.verdict == "FAIL":
            plugin_failures.append(finding.check)
    assert failed_checks == expected


def test_each_detector_defect_fails_only_its_check(project):
    binary_score = f"{CENTERED_RMS} > 0.01"
    cases = [
        (None, CENTERED_RMS, FIT_MEAN, "deterministic=True"),
        ("shape and finiteness", f"{CENTERED_RMS} * np.nan", FIT_MEAN),
        ("shape and finiteness", f"{CENTERED_RMS}[:, None]", FIT_MEAN),
        ("sign", f"-{CENTERED_RMS}", FIT_MEAN),
        ("graded scores", binary_score, FIT_MEAN),
        (None, binary_score, f"{FIT_MEAN}; self.boundary = 0.5"),
        ("use of the training data", "windows.features[:, 6]", FIT_MEAN),
        (
            "independence of batch and order",
            f"{CENTERED_RMS} - windows.features[:, 6].mean()",
            FIT_MEAN,
        ),
        ("independence of batch and order", f"{CENTERED_RMS} + np.arange(len(windows))", FIT_MEAN),
        ("a single row", f"{CENTERED_RMS}.squeeze()", FIT_MEAN),
        ("repeatability", CENTERED_RMS, f"{FIT_MEAN} + np.random.default_rng().uniform(1, 1000)"),
        (
            "claim of determinism",
            CENTERED_RMS,
            f"{FIT_MEAN} + np.random.rand()",
            "deterministic=True",
        ),
        ("untouched inputs", CENTERED_RMS, f"{FIT_MEAN}; train.features[:] -= self.mean"),
        ("travel to a worker", CENTERED_RMS, f"{FIT_MEAN}; assert {IS_IN_TEST_PROCESS}"),
    ]
    assert_only_expected_checks_fail(project, make_detector_source, cases)


def test_explain_score_must_return_attributions(project):
    def make_source(name, result):
        return f"""
@bb.detector({name!r}, trained=False)
class {name}:
    def score(self, windows):
        return windows.features[:, 6]
    def explain_score(self, window):
        return {result}
"""

    cases = [(None, "[bb.Attribution('rms', 1.0)]"), ("attributions", "{'rms': 1.0}")]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_sequential_detector_defect_fails_only_its_check(project):
    def make_source(name, update, result="np.full(len(windows), self.state[0])", start="[0.0]"):
        return f"""
@bb.detector({name!r}, sequential=True)
class {name}:
    shared = [0.0]
    def fit(self, train):
        {FIT_MEAN}
        self.spread, self.state = train.features[:, 6].std(), {start}
    def score(self, windows):
        z, previous = {CENTERED_RMS}.mean() / self.spread, self.state[0]
        {update}
        return {result}
"""

    cases = [
        (None, "self.state[0] = 0.9 * previous + 0.1 * z"),
        (None, "self.state[0] = 0.5 * previous + z + np.random.rand()"),
        (None, "self.state[0] = max(0, previous + z - 1)"),
        ("a steady signal", "self.state[0] = previous + abs(z)"),
        ("a steady signal", "self.state[0] += 0.02", "np.full(len(windows), previous + z)"),
        ("whole snapshots", "self.state[0] = 0.9 * previous + 0.1 * z", "self.state"),
        (
            "separate copies",
            "self.shared[0] = 0.9 * self.shared[0] + 0.1 * z",
            "np.full(len(windows), self.shared[0])",
        ),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_score_snapshots_must_equal_score(project):
    def make_source(name, shift):
        return f"""
@bb.detector({name!r}, sequential=True, trained=False)
class {name}:
    def score(self, windows):
        return windows.features[:, 6]
    def score_snapshots(self, windows, starts):
        return np.roll(windows.features[:, 6], {shift})
"""

    assert_only_expected_checks_fail(project, make_source, [(None, 0), ("several snapshots", -1)])


def test_each_pretraining_defect_fails_only_its_check(project):
    def make_source(name, pretrain, fit):
        text = make_detector_source(name, CENTERED_RMS, fit)
        return f"{text}    def pretrain(self, others):\n        {pretrain}\n"

    pretrain_mean = "self.mean = others.features.mean(axis=0)"
    refine_mean = "self.mean = self.mean + train.features.mean(axis=0)"
    cases = [
        (None, pretrain_mean, refine_mean),
        ("use of pretraining", pretrain_mean, FIT_MEAN),
        ("untouched inputs", f"{pretrain_mean}; others.features[:] = 0", refine_mean),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_preprocessor_defect_fails_only_its_check(project):
    def make_source(name, body, tags=""):
        return f"""
@bb.preprocessor({name!r}, {tags})
class {name}:
    def __init__(self):
        self.shift, self.seeded_shift = np.random.default_rng().uniform(1, 1000), np.random.rand()
    def transform(self, windows):
        x = windows.signal
        {body}
"""

    cases = [
        (None, "return x.std(axis=2) + self.seeded_shift"),
        ("shape and finiteness", "return x.std(axis=2)[1:]"),
        ("a silent window", "return np.log(x.std(axis=2))"),
        ("independence of batch and order", "return x.std(axis=2) - x.std()"),
        ("a single row", "return x.std(axis=2).squeeze()"),
        ("repeatability", "return x.std(axis=2) + self.shift"),
        ("claim of determinism", "return x.std(axis=2) + self.seeded_shift", "deterministic=True"),
        ("untouched inputs", "x[:, :, 0] = 0; return x.std(axis=2)"),
        ("travel to a worker", f"return x.std(axis=2) + {IS_IN_TEST_PROCESS}"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_dataset_defect_fails_only_its_check(project):
    def make_source(name, signal, label="healthy"):
        return f"""
@bb.dataset({name!r})
class {name}:
    def records(self):
        for index in range(3):
            yield bb.Record(signal={signal}, sample_rate=10, label={label!r})
"""

    cases = [
        ("records", "np.full(9, np.nan)"),
        ("healthy records", "np.arange(9) * index", "faulty"),
        ("distinct records", "np.arange(9)"),
        ("distinct records", "lambda: np.arange(9) * index"),
        ("repeatability", "np.random.default_rng().random(9)"),
        ("travel to a worker", "np.arange(9) * index + os.getpid()"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_metric_defect_fails_only_its_check(project):
    def make_source(name, body, needs="alarms"):
        return f"@bb.metric({name!r}, needs={needs!r})\ndef {name}(outcome):\n    {body}\n"

    is_correct = "(outcome.alarm == outcome.faulty)"
    cases = [
        ("a number", "return 'high'"),
        ("a number", "return outcome.trend.mean()"),
        ("direction", "return (outcome.alarm != outcome.faulty).mean()"),
        ("direction", "return outcome.curve.false_alarms.mean()", "nuisances"),
        (None, "return outcome.curve.recall.mean()", "faults"),
        (
            "undefined cases",
            "return int((outcome.alarm & outcome.faulty).sum()) / int(outcome.faulty.sum())",
        ),
        ("undefined cases", "return outcome.timeline.hours_left[0]", "events"),
        ("repeatability", f"return {is_correct}.mean() + np.random.default_rng().random() / 9"),
        ("independence of order", f"return {is_correct}[:30].mean() + outcome.score[0] / 999"),
        ("untouched inputs", f"outcome.score.sort(); return {is_correct}.mean()"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_threshold_defect_fails_only_its_check(project):
    def make_source(name, limit, statistic=""):
        statistic_method = (
            f"    def statistic(self, x, calibration, percentile):\n        return {statistic}\n"
        )
        return f"""
@bb.threshold({name!r})
class {name}:
    def limit(self, calibration, percentile):
        {limit}
{statistic_method if statistic else ""}"""

    max_limit = "return calibration.max()"
    cases = [
        (None, max_limit, "np.minimum(x, np.append(x[0], x[:-1]))"),
        ("a limit", "return np.nan"),
        ("a limit", max_limit, "x[1:]"),
        ("alarms", "return np.percentile(calibration, percentile / 100)"),
        ("degenerate calibration", "return calibration.mean() + 3 * calibration.std(ddof=1)"),
        ("degenerate calibration", "return 3", "(x - calibration.mean()) / calibration.std()"),
        ("untouched inputs", "calibration.sort(); return calibration[-1]"),
        ("repeatability", "return calibration.max() + np.random.default_rng().uniform(1, 50)"),
        ("repeatability", "self.mean = calibration.mean(); return 3", "x - self.mean"),
        ("causality", max_limit, "np.minimum(x, np.append(x[1:], x[-1]))"),
        ("causality", max_limit, "x - x.mean() / 100"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_perturbation_defect_fails_only_its_check(project):
    def make_source(name, body, role="fault"):
        return f"""
@bb.perturbation({name!r}, role={role!r})
class {name}:
    def apply(self, signal, seeding):
        x, rms = signal.samples, seeding.rms
        noise = seeding.rng.normal(size=x.shape)
        {body}
"""

    cases = [
        (None, "return x + rms * noise"),
        ("shape and finiteness", "return (x + rms * noise)[0]"),
        ("level", "return x + 1.05 * rms * noise"),
        ("level", "return x + 10 ** (seeding.level / 20) * noise"),
        ("level", "return x", "nuisance"),
        ("no trace", "return x - x.mean() + rms * noise", "nuisance"),
        ("one channel and no speed", "return x + rms * noise + 0 * seeding.shaft_hz"),
        ("repeatability", "return x + rms * np.random.default_rng().choice([-1, 1], x.shape)"),
        ("untouched inputs", "x += rms * noise; return x"),
        ("travel to a worker", f"return x + rms * noise * (1 if {IS_IN_TEST_PROCESS} else -1)"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)


def test_each_training_perturbation_defect_fails_only_its_check(project):
    def make_source(name, kept_indices):
        return f"""
@bb.perturbation({name!r}, role="training", levels=[0.5])
class {name}:
    def choose(self, healthy, faulty, level, rng):
        return {kept_indices}, []
"""

    cases = [
        (None, "rng.permutation(healthy)[:50]"),
        ("positions", "rng.random(healthy) < level"),
        ("positions", "[-1]"),
        ("positions", "[]"),
        ("repeatability", "np.random.default_rng().permutation(healthy)[:50]"),
    ]
    assert_only_expected_checks_fail(project, make_source, cases)
