"""What `zoo auto` has tried and chosen: as facts, as tables and as a page."""

from collections.abc import Mapping
from typing import Any

from zoo.reports.page import Section, render
from zoo.reports.tables import Table, number
from zoo.studies.auto.campaign import Campaign
from zoo.studies.auto.mixture import Mixture, best_of, lead
from zoo.studies.auto.trials import Trial

_CLEAR_LEAD = 2


def _verdict(campaign: Campaign, mixture: Mixture) -> tuple[bool, str]:
    """Whether a simple model is as good, and that in words."""
    problem, loss = campaign.problem, campaign.loss
    if mixture.loss > 0.99 and mixture.known.all():
        return True, "No model is better than a constant answer on validation."
    if not (best := best_of(loss, [trial for trial in campaign.trials if trial.recipe.simple])):
        return False, "No simple model finished, so none is compared."
    name, simple = best.recipe.name, Mixture.of(loss, {best: 1.0})
    if all(trial.recipe.simple for trial in mixture.weights):
        return True, f"A simple model is as good: the result holds no other. The best is {name}."
    both = simple.known & mixture.known
    if not both.any():
        return False, f"The simple model {name} has run on other folds, so it is not compared."
    own, ours = (problem.scores(m.predictions, both)[problem.metric] for m in (simple, mixture))
    scores = f"validation {problem.metric} {number(own, 4)} against {number(ours, 4)}"
    if lead(problem, mixture, simple) > _CLEAR_LEAD:
        return False, f"The best simple model is behind: {name} has {scores}."
    return True, f"A simple model is as good, within noise: {name} has {scores}."


def _trial_facts(campaign: Campaign, trial: Trial, weight: float) -> dict[str, Any]:
    problem, recipe, folds = campaign.problem, trial.recipe, sorted(trial.done)
    whole = len(folds) == problem.fold_count
    status = "failed" if trial.failed else "done" if whole else "stopped" if folds else "skipped"
    cut = "The deadline ended its training early." * trial.cut_short
    return {
        "name": recipe.name,
        "status": status,
        "valid": problem.scores(trial.plain, trial.known)[problem.metric] if folds else None,
        "weight": weight,
        "seconds": float(sum(trial.seconds.values())),
        "note": trial.note or cut,
        "runs": [f"runs/{trial.tasks[fold].folder.name}" for fold in folds],
        **recipe.model_dump(include={"model", "settings", "modalities", "extractors", "simple"}),
    }


def findings(campaign: Campaign, mixture: Mixture) -> dict[str, Any]:
    """Of validation alone. The trials are best first."""
    problem, (as_good, verdict) = campaign.problem, _verdict(campaign, mixture)
    trials = [_trial_facts(campaign, t, mixture.weights.get(t, 0.0)) for t in campaign.trials]
    trials.sort(key=lambda t: (-t["weight"], t["valid"] is None, -problem.sign * (t["valid"] or 0)))
    return {
        "metric": problem.metric,
        "folds": problem.fold_count,
        "members": len(mixture.runs),
        "simple_is_as_good": as_good,
        "verdict": verdict,
        "trials": trials,
    }


def summary(results: Mapping[str, Any]) -> list[str]:
    """The score, what it is worth, and the verdict."""
    metric, count = results["metric"], results["members"]
    valid, test = (results[split].get(metric) for split in ("valid", "test"))
    what = f"an ensemble of {count} models" if count > 1 else "one model"
    tested = f"has test {metric} {number(test, 4)}" if results["test"] else "has no test score"
    where = f"over {results['folds']} inner folds" if results["folds"] > 1 else "on validation"
    lines = [
        f"The result, {what}, {tested}. Its {number(valid, 4)} {where} is optimistic, "
        "since those rows chose it.",
        results["verdict"],
    ]
    if earlier := results["earlier_test_scores"]:
        lines.append(
            f"The test rows have been seen before, by {earlier} earlier result(s) in this folder. "
            "No choice was made on them, but taking the best of these scores would be one."
        )
    return lines


def trial_table(results: Mapping[str, Any]) -> Table:
    rows = [
        [
            trial["name"],
            f"{trial['weight']:.0%}" if trial["weight"] else None,
            trial["valid"],
            f"{len(trial['runs'])}/{results['folds']}",
            round(trial["seconds"]),
            trial["status"],
            trial["note"],
        ]
        for trial in results["trials"]
    ]
    metric = f"valid {results['metric']}"
    return Table(["candidate", "weight", metric, "folds", "seconds", "status", "note"], rows)


def page_of(results: Mapping[str, Any], data: str) -> str:
    headline, *remarks = summary(results)
    keys = [key for key in results["valid"] if "." not in key]
    scores = [[key, results["valid"][key], results["test"].get(key)] for key in keys]
    members = [
        [t["name"], t["weight"] / len(t["runs"]), ", ".join(t["modalities"]), run]
        for t in results["trials"]
        for run in (t["runs"] if t["weight"] else ())
    ]
    extraction = [
        [own["modality"], own["extractor"], own["outcome"], round(own["seconds"])]
        for own in results["extraction"]
    ]
    timing = (
        f"It took {results['seconds']:,.0f} s of the {results['time']:,.0f} s allowed. A "
        "candidate's score is on the folds that it has run, and its seconds are its workers'."
    )
    sections = [
        Section("Scores", remarks, [Table(["metric", "valid (optimistic)", "test"], scores)]),
        Section("Tried", [timing], [trial_table(results)]),
        Section("Not tried", (), [Table(["candidate", "why"], list(results["skipped"].items()))]),
        Section(
            "Extraction", (), [Table(["modality", "extractor", "outcome", "seconds"], extraction)]
        ),
        Section("Members", (), [Table(["candidate", "weight", "modalities", "run"], members)]),
    ]
    return render(f"The best model for {data}", headline, [s for s in sections if s.tables[0].rows])
