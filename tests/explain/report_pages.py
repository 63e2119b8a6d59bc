"""Reading a report as its reader would: its tables, its texts and the texts in its pictures."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree


def table(report, title):
    """The rows of the table whose title starts so."""
    tables = [*report.verdict.given, *(own for part in report.chapters for own in part.tables)]
    (found,) = (own for own in tables if own.title.startswith(title))
    return found.rows


def pictures(report):
    """The texts in each picture, by its title."""
    drawn = {own.title: own.address for part in report.chapters for own in part.pictures}
    return {
        title: [text.text for text in _svg(address).iterfind(".//{*}text")]
        for title, address in drawn.items()
    }


def _svg(address):
    return ElementTree.fromstring(b64decode(address.removeprefix("data:image/svg+xml;base64,")))


def doubted(report, words):
    return any(words in doubt for doubt in report.verdict.doubts)


class Page(HTMLParser):
    """The tags, the addresses and the texts of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)
