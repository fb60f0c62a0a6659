"""How often `zoo compare` finds a difference, in simulated studies.

    python benchmarks/significance.py

Unless said otherwise, a model has 5 seeds, and 686 test rows in 31 groups of unequal size, as
MOSI has. The row that the others are tested against is chosen on a simulated validation split.
"""

import numpy as np

from zoo.studies.statistics import by_group, contrasts, rivals

SEEDS, GROUPS, ROWS, VALID_ROWS = 5, 31, 686, 229
# Deviations of a model's score from one seed, on one group, and on one row in one run.
SCENARIOS = {
    "seeds and groups alike": (0.03, 0.07, 0.3),
    "mostly groups": (0.01, 0.15, 0.3),
    "mostly seeds": (0.06, 0.03, 0.3),
    "only rows": (0.0, 0.0, 0.3),
}


def rejection_rate(scenario, effect, studies, models=2, seeds=SEEDS, count=GROUPS):
    """The share of studies that report any difference, if the first model is truly `effect`
    standard errors ahead of the rest. A seed's luck on validation carries over to test in full."""
    by_seed, per_group, by_row = SCENARIOS[scenario]
    rng, noise, found = np.random.default_rng(0), np.random.default_rng(1), 0
    for _ in range(studies):
        sizes = 1 + rng.multinomial(ROWS - count, rng.dirichlet(np.full(count, 8)))
        groups = np.repeat(np.arange(count), sizes)
        variance = (
            by_seed**2 / seeds
            + per_group**2 * ((sizes / ROWS) ** 2).sum()
            + by_row**2 / (seeds * ROWS)
        )
        difficulty = rng.normal(0, 0.5, count)[groups]  # shared, and so cancelled by pairing
        sums, merits = [], []
        for gap in [effect * (2 * variance) ** 0.5] + [0] * (models - 1):
            merits.append(gap + rng.normal(0, by_seed, seeds))
            scores = (
                difficulty
                + merits[-1][:, None]
                + rng.normal(0, per_group, count)[groups]
                + rng.normal(0, by_row, (seeds, ROWS))
            )
            sums.append(by_group(scores, groups)[0])
        validation = merits + noise.normal(0, by_row / VALID_ROWS**0.5, (models, seeds))
        best = sums.pop(validation.mean(axis=1).argmax())
        found += any(c.significant for c in contrasts(sizes, best, sums, rivals(validation)))
    return found / studies


CASES = {
    "false differences, 2 rows": {"effect": 0},
    "10 rows": {"effect": 0, "models": 10},
    "10 rows, 2 seeds": {"effect": 0, "models": 10, "seeds": 2},
    "10 rows, 4 groups": {"effect": 0, "models": 10, "count": 4},
    "power at 3 standard errors, 2 rows": {"effect": 3},
}

if __name__ == "__main__":
    print(f"| noise | {' | '.join(CASES)} |")
    for name in SCENARIOS:
        rates = (rejection_rate(name, studies=1000, **case) for case in CASES.values())
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |")
