"""The stages of `--method otsu` and `--method mscnv`, which propose the candidates in place of the default method."""

from typing import Any

from cnvscale.arrays import Records
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.normalise import survey
from cnvscale.methods.normalise.model import Model, PanelCells
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.papers import search
from cnvscale.methods.papers.search import Fitted, Found
from cnvscale.pipeline.tasks import Held, Tasks
from cnvscale.pipeline.tracks import Reader, spans


def fit(context: tuple[Reader, Model, Settings], parts: list[tuple[Survey, PanelCells | None]]) -> Fitted:
    reader, model, settings = context
    found = survey.concatenate([part for part, _ in parts]).without(reader.masked)
    if (fitted := search.fit(found, reader.genome, model, settings)) is None:
        raise CnvscaleError(
            f"{reader.sample.source}: no bin of that size has enough usable depth; give a smaller --bin-size"
        )
    return fitted


def search_span(context: tuple[Reader, Model, Fitted, Settings], span: tuple[int, int]) -> Found:
    reader, model, fitted, settings = context
    genome = reader.genome
    bins = reader.bins(*reader.widened(*span, search.halo(fitted, search.coarse_size(genome, settings))), mapq=True)
    mapq_sum = 0 * bins.reads if bins.mapq_sum is None else bins.mapq_sum
    return search.search(reader.corrected(bins, model), mapq_sum, span, genome, fitted, settings)


def _join(context: tuple[Genome, Fitted, Settings], parts: list[Found]) -> tuple[Records, dict[str, Any]]:
    return search.join(parts, *context)


def propose(
    tasks: Tasks, reader: Reader, model: Model, settings: Settings, surveys: Held[tuple[Survey, PanelCells | None]]
) -> tuple[Records, dict[str, Any]]:
    fitted = tasks.combine("fit", fit, (reader, model, settings), surveys)
    parts = tasks.start("search", search_span, (reader, model, fitted, settings), spans(reader.genome.bins))
    return tasks.combine("classify", _join, (reader.genome, fitted, settings), parts)
