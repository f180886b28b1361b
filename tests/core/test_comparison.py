import numpy as np
import pytest
from scipy import stats

from model_core.config import by_section
from model_core.sizes import count_parameters
from model_core.training.comparison import conclude, fair_configs, judge
from model_core.training.presets import resolve
from tests.core.models import FEED_FORWARDS
from tests.texts import prose


@pytest.fixture
def resolver(corpus_of):
    corpus = corpus_of(prose())
    return lambda preset: lambda fields: resolve(corpus, preset, **by_section(fields))


@pytest.mark.parametrize("preset", ["auto", "glu"])
def test_feed_forward_layers_get_equal_parameters_and_the_same_training(resolver, preset):
    settings = [{"feed_forward": name} for name in FEED_FORWARDS]
    configs = fair_configs(resolver(preset), {}, settings)
    sizes = [count_parameters(config.model, 30) for config in configs]
    assert max(sizes) / min(sizes) < 1.01
    assert len({config.training for config in configs}) == 1
    assert configs[0].training.steps
    unequal = fair_configs(resolver(preset), {}, settings, equal_parameters=False)
    assert len({config.model.ff_width for config in unequal}) == 1


def test_every_setting_unrolls_as_far_as_bptt(resolver):
    settings = [{"compression_loss": "bptt"}, {"compression": "mean"}, {"compressed_memory": 0}]
    configs = fair_configs(resolver("compressive"), {"steps": 5}, settings)
    assert [config.training.unroll for config in configs] == [4, 4, 4]


def test_verdicts_and_intervals_agree_with_scipy():
    rng = np.random.default_rng(0)
    groups = [list(rng.normal(mean, 0.01, 3)) for mean in np.arange(1.5, 1.57, 0.01)]
    outcomes = judge(groups)
    best = int(np.argmin(np.mean(groups, axis=1)))
    expected = [
        "worse" if p < 0.05 else "within noise" for p in stats.tukey_hsd(*groups).pvalue[best]
    ]
    expected[best] = "best"
    assert [outcome.verdict for outcome in outcomes] == expected
    assert len(set(expected)) == 3
    interval = stats.ttest_1samp(groups[0], 0).confidence_interval()
    assert (outcomes[0].low, outcomes[0].high) == pytest.approx(interval)


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ([[1.0, 1.2], [1.1, 1.3]], "Every difference from it is within noise"),
        ([[1.0, 1.01], [2.0, 2.01]], "worse by more than noise"),
        ([[1.0], [2.0]], "use more seeds"),
        ([[1.0, 1.1], []], "Fewer than two"),
        ([[], []], "Fewer than two"),
    ],
)
def test_the_conclusion_is_plain(losses, words):
    assert words in conclude(["a", "b"], judge(losses))
