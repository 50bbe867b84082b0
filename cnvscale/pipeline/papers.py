"""The stages of `--method otsu` and `--method mscnv`, which propose the candidates in place of the default method."""

from typing import Any

from cnvscale.arrays import Records
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.normalise import survey
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.papers import search
from cnvscale.methods.papers.search import Fitted, Found
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader, spans
from cnvscale.store import records


def fit(context: tuple[Reader, Model, Settings], packed: list[bytes]) -> Fitted:
    reader, model, settings = context
    found = survey.concatenate([records.build(Survey, records.unpack(part)) for part in packed]).without(reader.masked)
    if (fitted := search.fit(found, reader.store.genome, model, settings)) is None:
        raise CnvscaleError(
            f"{reader.sample.source}: no bin of that size has enough usable depth; give a smaller --bin-size"
        )
    return fitted


def search_span(context: tuple[Reader, Model, Fitted, Settings], span: tuple[int, int]) -> Found:
    reader, model, fitted, settings = context
    genome = reader.store.genome
    bins = reader.bins(*reader.widened(*span, search.halo(fitted, search.coarse_size(genome, settings))), mapq=True)
    mapq_sum = 0 * bins.reads if bins.mapq_sum is None else bins.mapq_sum
    return search.search(reader.corrected(bins, model), mapq_sum, span, genome, fitted, settings)


def _join(context: tuple[Genome, Fitted, Settings], parts: list[Found]) -> tuple[Records, dict[str, Any]]:
    return search.join(parts, *context)


def propose(
    runner: Runner, reader: Reader, model: Model, settings: Settings, surveys: list[bytes]
) -> tuple[Records, dict[str, Any]]:
    genome, name = reader.store.genome, reader.sample.name
    fitted = runner.one("fit", fit, (reader, model, settings), surveys, name)
    parts = runner.map("search", search_span, (reader, model, fitted, settings), spans(genome.bins), name)
    return runner.one("classify", _join, (genome, fitted, settings), parts, name)
