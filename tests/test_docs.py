"""The manual points only at what exists."""

import re


def pages(root):
    return [root / "README.md", root / "CHANGELOG.md", root / "CONTRIBUTING.md", *sorted((root / "docs").glob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere(root):
    broken = []
    for page in pages(root):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_every_path_into_the_tree_exists(root):
    pattern = r"`((?:src|tests|bench|scripts|cmake|deploy|bindings|include)/[\w./-]+)[` ]"
    named = {name for page in pages(root) for name in re.findall(pattern, page.read_text())}
    assert len(named) > 40
    assert [name for name in named if not (root / name).exists() and "SUBJECT" not in name] == []


def test_each_fault_names_tests_that_exist(root):
    sources = " ".join(path.read_text() for path in (root / "tests").rglob("*") if path.suffix in (".py", ".cpp"))
    table = (root / "docs/faults.md").read_text().split("\n\n")[2]
    rows = [re.findall(r"`(test_\w+|[A-Z]\w{20,})`", row) for row in table.splitlines()[2:]]
    assert len(rows) > 20
    assert all(rows)
    assert [name for row in rows for name in row if not re.search(rf"(def |, ){name}[()]", sources)] == []
