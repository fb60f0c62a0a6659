"""How often `zoo compare`'s paired test finds a difference, in simulated studies.

    python benchmarks/significance.py

A study has two models, 5 seeds each, and 686 test rows in 31 groups of unequal size, as MOSI has.
"""

import numpy as np

from zoo.studies.statistics import ALPHA, by_group, estimate

SEEDS, GROUPS, ROWS = 5, 31, 686
# Deviations of a model's score from one seed, on one group, and on one row in one run.
SCENARIOS = {
    "seeds and groups alike": (0.03, 0.07, 0.3),
    "mostly groups": (0.01, 0.15, 0.3),
    "mostly seeds": (0.06, 0.03, 0.3),
    "only rows": (0.0, 0.0, 0.3),
}


def rejection_rate(scenario, effect, studies):
    """The share of studies with p below 0.05, if the true gap is `effect` standard errors."""
    by_seed, per_group, by_row = SCENARIOS[scenario]
    rng, found = np.random.default_rng(0), 0
    for _ in range(studies):
        sizes = 1 + rng.multinomial(ROWS - GROUPS, rng.dirichlet(np.full(GROUPS, 8)))
        groups = np.repeat(np.arange(GROUPS), sizes)
        variance = (
            by_seed**2 / SEEDS
            + per_group**2 * ((sizes / ROWS) ** 2).sum()
            + by_row**2 / (SEEDS * ROWS)
        )
        difficulty = rng.normal(0, 0.5, GROUPS)[groups]  # shared, and so cancelled by pairing
        first, second = (
            difficulty
            + gap
            + rng.normal(0, by_seed, (SEEDS, 1))
            + rng.normal(0, per_group, GROUPS)[groups]
            + rng.normal(0, by_row, (SEEDS, ROWS))
            for gap in (effect * (2 * variance) ** 0.5, 0)
        )
        found += estimate(sizes, by_group(first, groups)[0], by_group(second, groups)[0]).p < ALPHA
    return found / studies


if __name__ == "__main__":
    print("| noise | false differences | power at 3 standard errors |")
    for name in SCENARIOS:
        false, power = (rejection_rate(name, effect, 1000) for effect in (0, 3))
        print(f"| {name} | {false:.1%} | {power:.1%} |")
