"""A page on Dask's dashboard with each sample's progress. Schedulers preload this module."""

from typing import Any

from distributed import Scheduler
from tornado import escape, web

from cnvscale.pipeline.progress import METADATA_KEY

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>cnvscale</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2em; color: #1c2430 }
table { border-collapse: collapse; min-width: 50em }
th, td { text-align: left; padding: .35em .9em; border-bottom: 1px solid #dde2e8 }
.failed { color: #b34700 }
</style>
<h1>cnvscale</h1><p><a href="status">Dask's dashboard</a></p>
<main>%s</main>
<script>
setInterval(async () => {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  document.querySelector("main").replaceWith(page.querySelector("main"));
}, 1000);
</script>"""


def _duration(seconds: float | None) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}" if seconds else ""


def _row(sample: dict[str, Any]) -> str:
    speed = f"{sample['reads_per_second']:,.0f}" if sample["reads_per_second"] else ""
    name, stage, failure = (escape.xhtml_escape(sample[key]) for key in ("name", "stage", "failure"))
    cells = (
        name,
        stage,
        f'<progress value="{sample["share"]:.3f}"></progress>',
        speed,
        _duration(sample["seconds_left"]),
        failure,
    )
    return f'<tr class="{stage}">' + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _content(snapshot: dict[str, Any] | None) -> str:
    if not snapshot:
        return "<p>No run has started yet.</p>"
    samples = snapshot["samples"]
    done, failed = (sum(sample["stage"] == stage for sample in samples) for stage in ("done", "failed"))
    left = f", {_duration(snapshot['seconds_left'])} left" if snapshot["seconds_left"] else ""
    titles = "".join(
        f"<th>{title}</th>" for title in ("Sample", "Stage", "Progress", "Reads per second", "Time left", "Failure")
    )
    rows = "".join(map(_row, samples))
    return f"<p>{done} of {len(samples)} samples done, {failed} failed{left}</p><table><tr>{titles}</tr>{rows}</table>"


class _Handler(web.RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        self.write(_PAGE % _content(self.scheduler.get_metadata([METADATA_KEY], None)))


def dask_setup(scheduler: Scheduler) -> None:
    scheduler.http_application.add_handlers(".*", [("/cnvscale", _Handler, {"scheduler": scheduler})])
