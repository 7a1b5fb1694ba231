"""The chat page in Chromium: against the real server, and with scripted replies where their timing matters."""

import json
import re
import shutil

import pytest
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["browser"]
full = pytest.mark.full

FORCED = 'Use **this**:\n\n```python\nprint("<b>é</b>")\n```\n\n<img src=x onerror=alert(1)>'


def is_busy(server):
    return any(slot["is_processing"] for slot in server.get("/slots").json())


def test_every_file_is_embedded_and_names_no_other_site(page_server, root):
    for path in (root / "src/server/page/assets").iterdir():
        response = page_server.get("/" if path.name == "index.html" else f"/page/{path.name}")
        assert response.content == path.read_bytes()
        assert set(re.findall(r"https?://[\w./]+", response.text)) <= {"http://www.w3.org/2000/svg"}
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert page_server.get("/page/missing.js").status_code == 404


def test_a_chat_with_the_real_server_is_drawn_copied_and_saved(page, page_server):
    page.force(json.dumps(FORCED))
    page.open(page_server.url)
    assert (page.text("#model-name"), page.text("#device-kind")) == ("tiny", "CPU")
    assert page.text("#device-name") == page_server.get("/props").json()["devices"][0]["description"]
    page.chat("Hello")
    assert re.fullmatch(r"[\d,.]+ tokens/s · \d+ tokens · prompt \d+ tokens", page.text(".timings"))
    page.reload()
    page.expect("#conversations a", "Hello")
    page.press("Copy code")
    assert page.clipboard() == 'print("<b>é</b>")'
    assert page.texts(".markdown p") == ["Use this:", "<img src=x onerror=alert(1)>"]
    assert page.texts(".markdown strong") == ["this"]
    fetched = page.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert fetched and all(url.startswith(page_server.url + "/") for url in fetched)


def test_a_reply_streams_with_its_speed_and_folded_thoughts(page, stage):
    page.send("Why?")
    stage.write(reasoning="Let me *see*")
    page.expect("summary", "Thinking…")
    assert page.shown("details .markdown") == []
    page.click("summary")
    page.expect("details em", "see")
    stage.write("Because", predicted_n=5, predicted_per_second=12.34)
    page.expect(".timings", "12.3 tokens/s · 5 tokens")
    assert (page.messages(), page.text("summary")) == (["Why?", "Because"], "Thoughts")
    stage.write(" of 🦊", predicted_n=8, predicted_per_second=56.78)
    page.expect(".timings", "56.8 tokens/s · 8 tokens")
    assert page.shown("#stop") and not page.shown("#send")
    stage.reply(".")
    page.wait_for_reply()
    page.press("Copy reply")
    assert page.clipboard() == "Because of 🦊."
    page.reload()
    page.expect("summary", "Thoughts")
    assert page.shown("details .markdown") == []


def test_edit_and_retry_replace_what_follows(page, stage):
    for question, answer in [("one", "A"), ("two", "B")]:
        stage.reply(answer)
        page.chat(question)
    stage.reply("C")
    page.press("Retry")
    page.wait_for_reply()
    assert page.messages() == ["one", "A", "two", "C"]
    assert [message["content"] for message in stage.chats[2]["messages"]] == ["one", "A", "two"]
    stage.reply("D")
    page.click('.user:first-child [aria-label="Edit message"]')
    page.type(" more", Keys.ENTER)
    page.until(lambda: page.messages() == ["one more", "D"])
    assert stage.chats[3]["messages"] == [{"role": "user", "content": "one more"}]


def test_model_output_is_never_run_or_fetched(page, stage, elsewhere):
    lines = [
        "<script>window.ran = 1</script>",
        f'<img src="{elsewhere.url}a.png" onerror="window.ran = 1"> <svg onload="window.ran = 1"></svg>',
        f'<iframe src="{elsewhere.url}"></iframe> <link rel="stylesheet" href="{elsewhere.url}"> <style>*{{}}</style>',
        "[a](javascript:window.ran=1) [b](JaVaScRiPt:ran=1) [c](<java\tscript:ran=1>) <javascript:ran=1>",
        "[d](data:text/html,x) [e](/slots) [f](blob:x) [g](file:///x) [h](&#106;avascript:ran=1)",
        f"![picture]({elsewhere.url}b.png) ![local](page/secret.png)",
        f'[quote]({elsewhere.url}"onclick="ran=1)',
        '```"><img/src=x>\n</code><img src=x>\n```',
        "| <b>x</b> |\n|-|\n| <img src=x> |",
    ]
    text = "\n\n".join(lines)
    stage.reply(text, reasoning=text)
    page.chat("<img src=x>")
    page.click("summary")
    page.find("details table")
    tags = page.run("return [...document.querySelectorAll('.markdown :not(button, button *)')].map((e) => e.localName)")
    assert " ".join(sorted(set(tags))) == "a code div figcaption figure p pre span table tbody td th thead tr"
    for link in page.shown(".markdown a"):
        assert link.get_attribute("href").startswith(elsewhere.url)
        assert link.get_attribute("rel") == "noopener noreferrer"
    assert lines[0] in page.texts(".markdown p")
    assert page.text(".bubble") == page.text("#conversations a") == "<img src=x>"
    assert page.run("return window.ran") is None
    assert all(re.fullmatch(r"/ochre/(page/\w+\.(js|css|svg)|v1/.*|props.*|)", path) for path in stage.paths)
    assert page.faults() == []

    # Were the renderer at fault, the policy would still hold.
    with pytest.raises(Exception, match="TrustedHTML"):
        page.run("document.body.innerHTML = '<b>'")
    assert page.run("return fetch(args[0]).then(() => 'sent', () => 'blocked')", elsewhere.url) == "blocked"
    page.run("await new Promise((onerror) => Object.assign(new Image(), { onerror, src: args[0] }))", elsewhere.url)
    assert page.faults() != []
    assert elsewhere.paths == []


@full
def test_stop_keeps_the_text_and_frees_the_slot(page, serve, model, eventually):
    server = serve("-m", model, "-t", 1, "-c", 200000, "--rope-freq-base", 1e6)
    page.force('"more "+', ignore_eos=True)
    page.open(server.url)
    for stop in (lambda: page.press("Stop"), lambda: page.type(Keys.ESCAPE)):
        page.send("Go on")
        page.expect('[aria-busy="true"] .markdown', "more more")
        page.expect('[aria-busy="true"] .timings', "tokens/s")
        assert is_busy(server)
        stop()
        page.wait_for_reply()
        assert page.text(".note p") == "Stopped." and page.messages()[-1].startswith("more more")
        eventually(lambda: not is_busy(server))
        page.click("#new-chat")
        page.find("#welcome")


@full
def test_the_real_model_answers_as_it_does_through_the_api(page, serve, real_model):
    server = serve(*real_model, "-t", 1)
    page.open(server.url)
    page.configure(temperature=0, max_tokens=12)
    page.chat("What is the capital of France?")
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    answer = server.post("/v1/chat/completions", {"messages": messages, "temperature": 0, "max_tokens": 12}).json()
    assert "Paris" in page.messages()[1]
    assert page.messages()[1] == answer["choices"][0]["message"]["content"].strip()
    assert server.stop() == 0


@full
def test_settings_reach_the_request_and_last(page, stage):
    page.configure(system="Be brief.", temperature=0, top_k=7, seed=3, thinking="off")
    page.reload()
    stage.reply("Yes", finish="length")
    page.chat("Hello")
    assert stage.chats[0] == {
        "model": "tiny",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
        "temperature": 0,
        "top_k": 7,
        "seed": 3,
        "chat_template_kwargs": {"enable_thinking": False},
        "stream": True,
        "timings_per_token": True,
    }
    assert "limit on its length" in page.text(".note p")
    page.configure(top_p=2)
    assert page.shown("#settings [name=top_p]:invalid")
    hints = [page.find(f"[name={name}]").get_attribute("placeholder") for name in ("temperature", "seed", "max_tokens")]
    assert hints == ["0.25", "Random", "No limit"]


@full
def test_the_server_takes_every_setting_and_explains_a_long_prompt(page, page_server):
    page.open(page_server.url)
    sampling = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 0.01, "presence_penalty": -2}
    page.configure(system="x", max_tokens=1, seed=4294967294, thinking="on", **sampling)
    page.chat("Hello")
    assert page.shown(".problem") == [] and page.text(".timings").startswith("1 token ·")
    page.run("input.value = 'x'.repeat(600)")
    page.chat("x")
    assert re.search(r"too long for the model: it has 6\d\d tokens, and the context holds 512", page.text(".problem p"))


@full
def test_an_api_key_is_asked_for_and_kept(page, serve, model):
    server = serve("-m", model, "-t", 1, "--api-key", "open-sesame", "-ngl", 0)
    page.force('"Welcome"')
    page.open(server.url)
    assert page.text(".notice p") == "This server needs an API key."
    page.click(".notice button:not(.icon)")
    page.type("wrong", Keys.ENTER)
    page.expect(".notice", "refused the API key")
    page.chat("Hello")
    assert "valid API key" in page.text(".note p")
    page.configure(apiKey="open-sesame")
    page.expect("#device-kind", "CPU")
    page.reload()
    page.press("Retry")
    page.until(lambda: page.messages() == ["Hello", "Welcome"])
    assert page.shown(".notice") == []


@full
def test_failures_are_explained_and_lose_no_text(page, stage):
    stage.write("Half")
    stage.hang_up()
    page.chat("Hello")
    assert page.messages() == ["Hello", "Half"] and "connection was lost" in page.text(".note p")
    stage.answers["/v1/chat/completions"] = (429, {"error": {"message": "the queue is full"}})
    page.press("Retry")
    page.expect(".notice", "the earlier reply was kept. the queue is full")
    assert page.messages() == ["Hello", "Half"]
    page.chat("Again")
    stage.answers.clear()
    stage.events.put('{"error": {"code": 503, "message": "the server is stopping"}}')
    stage.hang_up()
    page.chat("And again")
    assert page.text(".note p") == "the server is stopping"
    assert [message["content"] for message in stage.chats[-1]["messages"]] == ["Hello", "Half", "Again\n\nAnd again"]


@full
def test_the_page_waits_for_a_loading_model(page, stage):
    stage.answers["/v1/models"] = (503, {"error": {"message": "Loading model"}})
    page.reload()
    page.type("Hello", Keys.ENTER)
    assert page.text("#device-kind") == "Loading" and page.messages() == []
    stage.answers.clear()
    page.find("#send:enabled")
    assert page.shown(".notice") == []


@full
def test_the_device_and_the_choice_of_model_are_shown(page, stage):
    gpu = {"name": "ROCm0", "description": "Radeon", "target": "gfx1100", "is_gpu": True, "weights_bytes": 3 << 29}
    cpu = {"name": "CPU", "is_gpu": False, "weights_bytes": 1 << 20}
    stage.answers["/v1/models"] = (200, {"data": [{"id": "a"}, {"id": "b", "status": {"value": "loaded"}}]})
    for devices, kind in [([], "Not loaded"), ([gpu], "GPU"), ([gpu, cpu], "GPU + CPU")]:
        stage.answers["/props"] = (200, {"devices": devices})
        page.reload()
        assert page.text("#device-kind") == kind
    assert page.text("#device-name") == "Radeon"
    page.click("#device")
    assert page.texts("#devices dd")[:2] == ["ROCm0, gfx1100", "1.5 GiB"]
    page.type(Keys.ESCAPE)
    assert page.find("#model-picker").get_attribute("value") == "b"
    page.find("#model-picker").send_keys("a")
    stage.reply("Hi")
    page.chat("Hello")
    assert stage.chats[0]["model"] == "a"


@full
def test_a_model_on_demand_is_loaded_by_the_first_message_and_a_lost_server_is_noticed(page, serve, model, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for name in ("first", "second"):
        shutil.copy(model, folder / f"{name}.gguf")
    server = serve("--models-dir", folder, "-t", 1, "-ngl", 0)
    page.force('"Awake"')
    page.open(server.url)
    assert page.text("#device-kind") == "Not loaded"
    page.find("#model-picker").send_keys("second")
    page.chat("Hello")
    page.expect("#device-kind", "CPU")
    assert page.messages() == ["Hello", "Awake"]
    assert [each["id"] for each in server.get("/models").json()["data"] if each["status"]["value"] == "loaded"] == [
        "second"
    ]
    assert server.stop() == 0
    page.chat("Still there?")
    assert "cannot be reached" in page.text(".note p")
    page.expect("#device-kind", "Offline")


@full
def test_copying_works_without_the_clipboard_of_a_secure_page(page, stage):
    stage.reply("Some *text*")
    page.chat("Hello")
    page.run("Object.defineProperty(navigator, 'clipboard', { configurable: true })")
    page.press("Copy reply")
    page.run("delete navigator.clipboard")
    assert page.clipboard() == "Some *text*"


@full
def test_the_view_follows_a_reply_until_the_reader_scrolls_up(page, stage):
    def below():
        return page.run("return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight")

    page.send("Count")
    stage.write("line\n\n" * 100 + "first")
    page.expect(".markdown", "first")
    assert below() <= 1
    page.run("scroller.scrollTop = 100")
    stage.write("\n\nline" * 20 + " second")
    page.expect(".markdown", "second")
    assert page.run("return scroller.scrollTop") == 100
    page.press("Go to the end")
    stage.reply("\n\nline" * 20)
    page.wait_for_reply()
    assert below() <= 1


def luminance(colour):
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@full
@pytest.mark.parametrize(
    ("system", "chosen", "is_dark"),
    [("light", "", False), ("dark", "", True), ("light", "dark", True), ("dark", "light", False)],
)
def test_themes_follow_the_system_or_the_setting_and_are_legible(page, stage, system, chosen, is_dark):
    page.emulate(scheme=system)
    page.configure(theme=chosen)
    page.reload()
    stage.reply(f"[a]({stage.url}) `b`\n> c\n```js\nif (f(1)) 'd' // e\n```", reasoning="x", predicted_n=2)
    page.chat("Hello")
    assert (luminance(page.find("body").value_of_css_property("background-color")) < 0.1) == is_dark
    pairs = page.run("""
        const behind = (e) => {
          const colour = getComputedStyle(e).backgroundColor;
          return colour.startsWith("rgba") ? behind(e.parentNode) : colour;
        };
        const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim());
        const written = [...document.body.querySelectorAll("*")].filter(hasText);
        return written.map((e) => [getComputedStyle(e).color, behind(e)]);
    """)
    assert len(pairs) > 15
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair  # WCAG's level AA


@full
def test_a_phone_has_a_drawer_and_nothing_too_wide(page, stage):
    def too_wide():
        body = "return [...document.querySelectorAll(args[0])].filter((e) => e.scrollWidth > e.clientWidth + 1).length"
        return page.run(body, "html, body, header, #scroller, #composer, dialog")

    page.emulate(320, 600, phone=True)
    page.reload()
    wide = "w" * 200
    stage.reply(f"{wide}\n```{wide}\n{wide}\n```\n|a|b|\n|-|-|\n|{wide}|c|", predicted_n=999, predicted_per_second=99)
    page.chat(f"{wide}\nEnter adds a line")
    assert page.messages()[0] == f"{wide}\nEnter adds a line"
    assert page.run("return innerWidth") == 320 and too_wide() == 0
    assert all(min(button.size.values()) >= 40 for button in page.shown("#chat button"))
    page.press("Settings")
    assert too_wide() == 0
    page.click("#settings [data-closes]")
    assert page.shown("#sidebar") == []
    page.press("Conversations")
    page.until(lambda: page.find("#sidebar").location["x"] == 0)
    page.click("#new-chat")
    page.find("#welcome")
    assert page.shown("#sidebar") == []


@full
def test_the_keyboard_alone_is_enough(page, stage):
    stage.reply("```\ncode\n```", reasoning="Hmm")
    page.type("one", Keys.SHIFT, Keys.ENTER, Keys.NULL, "two", Keys.ENTER)
    page.wait_for_reply()
    assert page.messages()[0] == "one\ntwo" and page.focused() == "Message"
    page.expect("#announcer", "Reply finished")
    assert all(control.accessible_name for control in page.shown("button, a, textarea, summary"))
    page.type(Keys.ARROW_UP, " dropped", Keys.ESCAPE)
    assert page.messages()[0] == "one\ntwo" and page.focused() == "Edit message"
    page.tab_to("Thoughts")
    page.type(Keys.ENTER)
    page.expect("details p", "Hmm")
    page.tab_to("Copy code")
    page.type(Keys.ENTER)
    assert page.clipboard() == "code"
    page.tab_to("Retry")
    stage.reply("Better")
    page.type(Keys.ENTER)
    page.expect('[aria-busy="false"] .markdown', "Better")
    page.tab_to("Settings")
    page.type(Keys.ENTER)
    page.tab_to("Temperature")
    page.type("0.5", Keys.ENTER)
    assert page.focused() == "Settings" and '"0.5"' in page.run("return localStorage['ochre.settings']")
    page.tab_to("Delete conversation")
    page.type(Keys.ENTER)
    page.find("#question")
    page.tab_to("Delete")
    page.type(Keys.ENTER)
    page.find("#welcome")
    assert page.focused() == "Message"
