"""Run a model over a Ray dataset, on one machine or many. Needs the ``lanner[ray]`` extra."""

import os
from dataclasses import replace
from typing import Any

import ray
import ray.data
from numpy.typing import NDArray

from lanner._convert import Error, as_count
from lanner._model import Model, open_model
from lanner._options import Options
from lanner._source import File

Batch = dict[str, NDArray[Any]]


class Predictor:
    """What each actor does with a batch. Subclass it to decode inputs or to reduce outputs.

    Attributes
    ----------
    model : lanner.Model
        The actor's own.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, batch: Batch) -> Batch:
        """Replace the columns that are named as the model's inputs with its outputs."""
        inputs = {t.name: batch[t.name] for t in self.model.inputs if t.name in batch}
        others = {name: column for name, column in batch.items() if name not in inputs}
        return others | self.model.run(inputs)


def predict(
    dataset: ray.data.Dataset,
    path: str | os.PathLike[str],
    *,
    predictor: Any = Predictor,
    batch_size: int = 32,
    cpus_per_actor: int = 1,
    actors: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """Map a model over a dataset, with one copy of it in each actor.

    Ray starts a lost actor again, and gives its unfinished batches to another.

    Parameters
    ----------
    dataset : ray.data.Dataset
    path : path
        The model is read here and sent to the actors. Only ONNX external data and a calibration
        table must be at the same path on their machines.
    predictor : callable
        Takes the actor's model, and returns the function that maps a batch.
    batch_size : int
    cpus_per_actor : int
        The CPUs that Ray sets aside for an actor, and the threads of its model.
    actors : int, optional
        By default Ray adds actors while there are work and free CPUs.
    **options
        Those of `lanner.load`, but for `threads`.

    Returns
    -------
    ray.data.Dataset
    """
    if "threads" in options:
        raise Error("an actor's threads follow its CPUs: set cpus_per_actor")
    chosen = Options(threads=as_count(cpus_per_actor, "cpus_per_actor"), **options)
    file = File(path)
    # A bad model fails here and at once, not in each actor. This machine may have no GPU.
    open_model(file, replace(chosen, device="cpu"))
    contents = file.contents()

    class Lanner:
        def __init__(self) -> None:
            self.map_batch = predictor(open_model(contents, chosen))

        def __call__(self, batch: Batch) -> Batch:
            result: Batch = self.map_batch(batch)
            return result

    return dataset.map_batches(
        Lanner,
        batch_size=batch_size,
        num_cpus=cpus_per_actor,
        compute=ray.data.ActorPoolStrategy(size=actors),
    )
