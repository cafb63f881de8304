"""Open reports' pages in headless Chromium, use every view, and save screenshots beside them.

It fails on any console error, on any request for another file, and where a name has become markup.
The programs must multiply somewhere, since that is what it searches for.
"""

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

Json: TypeAlias = Any

NEXT_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
# Where on the screen the middle of the graph's canvas is.
MIDDLE = (
    "(({x, y, width, height}) => [x + width / 2, y + height / 2])(graphCanvas.getClientRects()[0])"
)


class Browser:
    """One tab, driven by the DevTools protocol over a pair of pipes."""

    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.session: dict[str, str] = {}
        self.faults: list[str] = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self) -> Json:
        while b"\0" not in self.unread:
            more = self.replies.read(1 << 20)
            if not more:
                raise RuntimeError("Chromium has stopped")
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method: str, **params: object) -> Json:
        command = {"id": 1, "method": method, "params": params, **self.session}
        self.commands.write(json.dumps(command).encode() + b"\0")
        while "id" not in (message := self.receive()):
            self.note(message["method"], message["params"])
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def note(self, event: str, params: Json) -> None:
        logged = event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        if logged or (event == "Network.requestWillBeSent" and params["type"] != "Document"):
            self.faults.append(f"{event}: {params}")

    def run(self, script: str) -> Json:
        reply = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            self.faults.append(f"{script}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def expect(self, condition: str) -> None:
        if not self.run(condition):
            self.faults.append(f"this does not hold: {condition}")

    def drag(self, x: float, y: float, down: float) -> None:
        """With `down` at 0, a click."""
        for kind, at in (
            ("mousePressed", y),
            ("mouseMoved", y + down),
            ("mouseReleased", y + down),
        ):
            self.call(
                "Input.dispatchMouseEvent",
                type=kind,
                x=x,
                y=at,
                button="left",
                buttons=1,
                clickCount=1,
            )

    def photograph(self, page: Path, name: str) -> None:
        self.run(NEXT_FRAMES)
        picture = base64.b64decode(self.call("Page.captureScreenshot")["data"])
        page.with_name(f"{page.stem}-{name}.png").write_bytes(picture)


@contextmanager
def chromium() -> Iterator[Browser]:
    flags = ["--headless", "--remote-debugging-pipe", "--window-size=1500,1000"]
    flags += ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root otherwise.
    # The protocol runs on descriptors 3 and 4.
    launcher = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            [*launcher, *flags, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as process,
    ):
        try:
            assert process.stdin
            assert process.stdout
            yield Browser(process.stdin, process.stdout)
        finally:
            process.terminate()


def use_graph(browser: Browser, page: Path, view: str) -> None:
    browser.run(f"openView('{view}')")
    browser.photograph(page, view)
    browser.run("byId('search').value = 'mul'; search(); revealNextFound(); choose(null)")
    x, y = browser.run(MIDDLE)
    browser.drag(x, y, 0)
    browser.expect("shown.found.has(chosen)")
    browser.photograph(page, f"{view}-chosen")
    browser.run("byId('fit').click()")
    browser.drag(x, y, -20)
    browser.expect("camera.y > shown.layout.height / 2")
    browser.photograph(page, f"{view}-whole")
    browser.run(
        f"graphs.{view}.nodes.forEach(aboutNode); graphs.{view}.regions.forEach(showRegion)"
    )


def use_page(browser: Browser, page: Path) -> None:
    start = time.monotonic()
    browser.call("Page.navigate", url=page.resolve().as_uri())
    browser.run(
        "document.readyState == 'complete' || new Promise((done) => (onload = () => done()))"
    )
    browser.run(NEXT_FRAMES)
    print(f"{page}: drawn in {time.monotonic() - start:.2f} s")
    if browser.run("Boolean(graphs)"):
        use_graph(browser, page, "after")
        browser.run("byId('theme').click()")
        use_graph(browser, page, "before")
    for view in ("kernels", "passes", "rules"):
        browser.run(f"byId('theme').click(); openView('{view}')")
        browser.run(f"byId('{view}-view').querySelector('tbody tr:nth-child(3)')?.click()")
        browser.photograph(page, view)
    browser.expect("document.scripts.length == 2 && !document.querySelector('b, img')")
    browser.expect("byId('name').textContent == nameText(report.function)")
    browser.run("const cells = byId('variable-table').querySelectorAll('td:nth-child(2)')")
    browser.expect("report.variables.every((v, i) => cells[i].textContent == nameText(v.name))")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, nargs="+")
    pages = parser.parse_args(argv).pages
    with chromium() as browser:
        for page in pages:
            use_page(browser, page)
    for fault in browser.faults:
        print(fault)
    return 1 if browser.faults else 0


if __name__ == "__main__":
    sys.exit(main())
