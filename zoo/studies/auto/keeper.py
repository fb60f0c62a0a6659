"""The files of an auto folder that change as it runs: the best model so far, and the journal."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from pydantic import Field

from zoo.data.dataset import Dataset
from zoo.data.extraction import Extractors
from zoo.data.seen import Seen
from zoo.io import container
from zoo.io.files import write_json
from zoo.model import checkpoint, saved
from zoo.model.composed import Model
from zoo.model.ensemble import Ensemble
from zoo.model.new_data import as_inputs
from zoo.options import Schema, validate
from zoo.studies import deadline
from zoo.studies.auto.mixture import Mixture
from zoo.studies.auto.problem import Problem
from zoo.studies.auto.trials import Recipe
from zoo.studies.folder import StudyFolder
from zoo.studies.notices import collected_warnings
from zoo.studies.study import Study

JOURNAL = "journal.json"
KEPT = (checkpoint.FILE_NAME, JOURNAL)


class Journal(Schema):
    """What a later command goes on from. `members` are the keys of the recipes in the model,
    `saved` names that model, and `tested` each one that has been scored on the test rows."""

    recipes: list[Recipe] = Field(default=[])
    members: list[str] = Field(default=[])
    saved: str = ""
    tested: list[str] = Field(default=[])


class Keeper:
    def __init__(self, study: Study, problem: Problem, extractors: Extractors) -> None:
        self.study, self.problem, self.extractors = study, problem, extractors
        self.folder, self.journal = StudyFolder(study.folder, study.inputs), Journal()
        if (path := study.folder / JOURNAL).exists():
            with container.reading(path, "study file"):
                self.journal = validate(Journal, json.loads(path.read_bytes()), str(path))
        self.folder.keep(KEPT)
        self.seconds = 0.0
        """That the latest model took to write."""
        self._loaded: dict[Path, Model] = {}
        self._seen: dict[str, Seen] = {}

    def _note(self, **facts: object) -> None:
        self.journal = self.journal.model_copy(update=facts)
        write_json(self.study.folder / JOURNAL, self.journal.model_dump(mode="json"))

    def note_recipes(self, recipes: Sequence[Recipe]) -> None:
        if new := [recipe for recipe in recipes if recipe not in self.journal.recipes]:
            self._note(recipes=[*self.journal.recipes, *new])

    def note_test(self) -> int:
        """Record that the saved model is scored on test. Returns how many others have been."""
        others = [name for name in self.journal.tested if name != self.journal.saved]
        self._note(tested=[*others, self.journal.saved])
        return len(others)

    def inputs(self, model: Model | Ensemble) -> Dataset:
        with collected_warnings():  # the trials have said all that there is to say of this data
            return as_inputs(model, self.problem.dataset.whole, self.extractors)

    def _assemble(self, mixture: Mixture) -> Model | Ensemble:
        self._loaded = {
            run: self._loaded.get(run) or checkpoint.load(run, catalog=self.study.catalog)
            for run in mixture.runs
        }
        target = self.problem.deciding(mixture.predictions, mixture.known)
        members = list(self._loaded.values())
        model: Model | Ensemble = members[0]
        if members[1:]:
            weights, sharpenings = zip(*mixture.runs.values(), strict=True)
            model = Ensemble(members, weights, target, sharpenings)
        else:
            members[0].head.target = target
        if (key := json.dumps(asdict(model.schema))) not in self._seen:
            dataset = self.inputs(model).with_inputs(list(model.schema.inputs))
            self._seen = {key: Seen.of(dataset, self.problem.seen_split(dataset))}
        model.seen = self._seen[key]
        return model

    def save(self, mixture: Mixture) -> Model | Ensemble:
        """Make it the folder's model. Any results of another model move to `earlier`."""
        started, path = deadline.now(), self.study.folder / checkpoint.FILE_NAME
        model = self._assemble(mixture)
        made_of = [[run.name, round(w, 9), own.power] for run, (w, own) in mixture.runs.items()]
        name = sha256(json.dumps([made_of, model.target.decision]).encode()).hexdigest()[:16]
        if name != self.journal.saved or not path.exists():
            self.folder.retire(checkpoint.FILE_NAME)
            self._note(saved="")
            saved.save(model, path, force=True)
            self._note(saved=name, members=[trial.recipe.key for trial in mixture.weights])
            self.seconds = deadline.now() - started
        model.origin = path.absolute()
        return model
