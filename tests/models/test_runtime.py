import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_vanir import RuntimeModel, Stage, VanirError
from airflow_vanir.models.sampling import posterior


def amdahl(cores):
    return 60 + 9600 / np.asarray(cores, float)


@pytest.mark.parametrize(
    ("cores", "seconds", "stages", "expected"),
    [
        pytest.param(
            [8, 16, 24, 32], amdahl([8, 16, 24, 32]), None, {12: 860, 64: 210, 128: 135}, id="amdahl"
        ),
        pytest.param([4, 8, 16, 32], [1000, 616, 379, 233], None, {64: 144}, id="power law"),
        pytest.param([16], [600], None, {32: 370}, id="one run"),
        pytest.param([8, 16, 32], [500] * 3, None, {128: 500}, id="flat"),
        pytest.param(
            [4, 6, 8, 12, 16, 20, 24],
            [9000, 4500, *amdahl([8, 12, 16, 20, 24])],
            None,
            {4: 9000, 6: 4500, 48: 260},
            id="cliff",
        ),
        pytest.param(
            [8, 12, 16, 20, 24],
            amdahl([8, 12, 16, 20, 24]) * [1, 1, 3, 1, 1],
            None,
            {16: 660, 48: 260},
            id="straggler",
        ),
        pytest.param([16], [1000], [[Stage(200, 1)]], {4: 1037, 32: 994}, id="time outside tasks"),
        pytest.param([16], [110], [[Stage(4, 100)]], {4: 110, 64: 110}, id="too few tasks"),
        pytest.param([16], [110], [[Stage(1, 100)] * 16], {4: 410}, id="stages side by side"),
        pytest.param(
            [8, 16, 32],
            [820, 420, 220],
            [[Stage(n, 6400 / n)] for n in (8, 16, 32)],
            {64: 120},
            id="tasks follow cores",
        ),
    ],
)
def test_known_shapes(cores, seconds, stages, expected):
    predicted = RuntimeModel().fit(cores, seconds, stages).predict(expected)
    assert predicted == pytest.approx(list(expected.values()), rel=0.07)


def test_the_range_holds_at_least_nine_runs_in_ten_and_widens_with_distance():
    rng, cores, held, widths = np.random.default_rng(0), np.arange(4, 33, 4), [], []
    for _ in range(20):
        model = RuntimeModel().fit(cores, amdahl(cores) * rng.lognormal(0, 0.05, len(cores)))
        low, high = model.predict_range([18, 48, 480])
        runs = amdahl([18, 48]) * rng.lognormal(0, 0.05, (50, 2))
        held.append(((low[:2] < runs) & (runs < high[:2])).mean())
        assert list(high / low) == sorted(high / low)
        widths.append(high[0] / low[0])
    assert np.mean(held) >= 0.9
    assert np.median(widths) < 1.5  # it allows for stragglers, so is wider than this noise's 1.18


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 10**5), st.floats(0.01, 1e7), st.integers(1, 10**4)), min_size=1),
    st.booleans(),
)
def test_any_runs_give_finite_times_within_their_range(runs, staged):
    cores, seconds, tasks = zip(*runs, strict=True)
    model = RuntimeModel().fit(cores, seconds, [[Stage(n, 1.5)] for n in tasks] if staged else None)
    typical, (low, high) = model.predict([1, 77, 10**6]), model.predict_range([1, 77, 10**6])
    assert np.isfinite([low, high]).all()
    assert ((low > 0) & (low <= typical) & (typical <= high)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "at least one"),
        (([8, 16], [1]), "one for each"),
        (([8], [float("nan")]), "seconds=nan"),
        (([0], [1]), "cores=0"),
        ((8, 1), "cores=8"),
        (([8], [1], 5), "stages=5"),
        (([8], [1], [Stage(1, 1)]), "for each of the 1 runs"),
    ],
)
def test_wrong_runs_are_named(arguments, message):
    with pytest.raises(VanirError, match=message):
        RuntimeModel().fit(*arguments)


def test_it_must_be_fitted_first():
    with pytest.raises(VanirError, match="call fit"):
        RuntimeModel().predict([8])


def test_the_sampler_finds_a_peak_that_plain_weighting_would_miss():
    rng = np.random.default_rng(0)
    draws = posterior(lambda x: -0.5 * (((x - 0.3) / 0.01) ** 2).sum(0), rng.random((4, 2000)), 600, 20, rng)
    assert draws.mean(1) == pytest.approx([0.3] * 4, abs=0.01)
    assert draws.std(1) == pytest.approx([0.01] * 4, rel=0.3)
