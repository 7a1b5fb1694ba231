"""The chat page's Markdown: what it makes of a text, however that is cut up, and at what cost."""

import random

import pytest

pytest_plugins = ["browser"]

# Gives the markup of each text, fed `step` characters at a time, less the parts that only serve the looks.
RENDER = """
    const { Markdown } = await import(new URL("page/markdown.js", location));
    const [texts, step] = args;
    return texts.map((text) => {
      const root = document.createElement("div");
      const markdown = new Markdown(root);
      for (let at = 0; step && at < text.length; at += step) markdown.append(text.slice(at, at + step));
      markdown.finish(step ? "" : text);
      for (const node of root.querySelectorAll("button")) node.remove();
      for (const node of root.querySelectorAll("span:not([class]), div, pre")) node.replaceWith(...node.childNodes);
      return root.innerHTML.replace(/ (dir|title|target|rel)="[^"]*"| class=""/g, "");
    });
"""
# Streams a text into the document, and counts the nodes and characters that are put there on the way.
COUNT_WORK = """
    const { Markdown } = await import(new URL("page/markdown.js", location));
    const [start, unit, length] = args;
    const text = start + unit.repeat(length / unit.length);
    const root = document.createElement("div");
    const observer = new MutationObserver(() => {});
    observer.observe(root, { childList: true, subtree: true });
    const markdown = new Markdown(root);
    let work = 0;
    for (let at = 0; at < text.length; at += 1000) {
      markdown.append(text.slice(at, at + 1000));
      for (const { addedNodes } of observer.takeRecords()) {
        for (const node of addedNodes) work += 1 + node.textContent.length;
      }
    }
    markdown.finish();
    return [work, root.querySelector(`:scope${" > *".repeat(100)}`) === null];
"""


def code(language, text):
    return f"<figure><figcaption>{language}</figcaption><code>{text}</code></figure>"


def span(kind, text):
    return f'<span class="{kind}">{text}</span>'


CASES = {
    "a\nb\n\nc": "<p>a\nb</p><p>c</p>",
    "# A #\nB\n--\n***": "<h1>A</h1><h2>B</h2><hr>",
    "*a* __b__ ***c*** ~~d~~": "<p><em>a</em> <strong>b</strong> <em><strong>c</strong></em> <del>d</del></p>",
    "snake_case_name, 2 * 3 * 4, **open": "<p>snake_case_name, 2 * 3 * 4, **open</p>",
    "**注意：**文字": "<p><strong>注意：</strong>文字</p>",
    "`*a*` `` ` `` \\*b\\* &lt;": "<p><code>*a*</code> <code>`</code> *b* &lt;</p>",
    "\\(a_1 * b_2\\) costs $5": "<p>\\(a_1 * b_2\\) costs $5</p>",
    "[*a*](https://a.test/(b)) https://c.test/d.": '<p><a href="https://a.test/(b)"><em>a</em></a> '
    '<a href="https://c.test/d">https://c.test/d</a>.</p>',
    "![a](https://a.test/b.png)": '<p><a href="https://a.test/b.png">a</a></p>',
    "3. a\n  - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "- [x] a\n\nb": "<ul><li><p>☑ a</p></li></ul><p>b</p>",
    "> a\nb\n> > c": "<blockquote><p>a\nb</p><blockquote><p>c</p></blockquote></blockquote>",
    "a\n|b|c|\n|-|-:|\n|`d`|e\\||": '<p>a</p><table><thead><tr><th>b</th><th class="right">c</th></tr></thead>'
    '<tbody><tr><td><code>d</code></td><td class="right">e|</td></tr></tbody></table>',
    "````md\n```\n# a\n\n```\n````\nb": code("md", "```\n# a\n\n```\n") + "<p>b</p>",
    "- a\n  ```\n  b\n    c\n  ```": "<ul><li><p>a</p>" + code("text", "b\n  c\n") + "</li></ul>",
    "    a\n\n    b\n\nc": code("text", "a\n\nb\n") + "<p>c</p>",
    "```\nnever closed": code("text", "never closed\n"),
    "```Python\nif f(x1, 2): '#' # if\n```": code(
        "Python",
        f"{span('keyword', 'if')} {span('name', 'f')}(x1, {span('number', 2)}): "
        + span("string", "'#'")
        + f" {span('comment', '# if')}\n",
    ),
    "```c\n/* a\nif */ b\n```": code("c", span("comment", "/* a\n") + span("comment", "if */") + " b\n"),
}
MARKS = ["\n", "\n", "\n\n", " ", "  ", "    ", "\t", "a", "word ", "- ", "1. ", "> ", "# ", "*", "**", "_", "`", "```"]
MARKS += ["```js\n", "/*", "|", "|a|b|\n|-|-|\n", "---", "==", "[", "](https://a.test)", "\\", "$$", "~~", "🦊", "'"]
LONG = [
    ("", "word "),
    ("", "x"),
    ("", "a line\n"),
    ("", "a paragraph\n\n"),
    ("", "- item\n"),
    ("```js\n", "f(1, 'a'); // b\n"),
    ("```js\n", '"\\'),
    ("|a|b|\n|-|-|\n", "|c|d|\n"),
    *[
        ("", unit)
        for unit in ["> ", "- ", "*a ", "*a _b ", "**a*", "[", "[a](", "![[a]](<", "`a``", "\\(", "|", "#", "a  "]
    ],
]


def test_markdown_is_the_same_whole_streamed_or_with_crlf(page, stage):
    for ending in ("\n", "\r\n"):
        for step in (0, 1, 7):
            drawn = page.run(RENDER, [text.replace("\n", ending) for text in CASES], step)
            assert dict(zip(CASES, drawn, strict=True)) == CASES


@pytest.mark.full
def test_random_marks_are_the_same_whole_or_streamed(page, stage):
    chance = random.Random(1)
    texts = ["".join(chance.choices(MARKS, k=40)) for _ in range(1500)]
    whole = page.run(RENDER, texts, 0)
    for step in (1, 5):
        assert [text for text, a, b in zip(texts, whole, page.run(RENDER, texts, step), strict=True) if a != b] == []


@pytest.mark.full
def test_the_work_grows_no_faster_than_the_text(page, stage):
    for start, unit in LONG:
        (small, _), (large, is_shallow) = (page.run(COUNT_WORK, start, unit, length) for length in (50_000, 200_000))
        assert 0 < large <= 5 * small and is_shallow, unit  # a square would give 16


@pytest.mark.full
def test_a_megabyte_of_code_arrives_and_is_copied_whole(page, stage):
    text = "".join(f"total += f({number}, 'text')  # a comment\n" for number in range(25_000)) + "x🦊" * 20_000
    reply = f"```python\n{text}\n```"
    for at in range(0, len(reply), 100):
        stage.write(reply[at : at + 100])
    stage.reply()
    page.chat("Write")
    page.press("Copy code")
    assert page.clipboard() == text
