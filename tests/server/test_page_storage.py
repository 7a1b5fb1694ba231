"""The chat page's saved conversations and settings. Nothing that is damaged, newer or another tab's is destroyed."""

import json

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["browser"]
pytestmark = pytest.mark.full

SOUND = {"id": "sound", "title": "Sound", "updated": 5, "messages": [{"role": "user", "content": "Hello"}]}


def records(page, put=(), version=1):
    """Writes to the page's database, and gives all that it holds."""
    body = """
        const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
        const database = await result(indexedDB.open("ochre", args[1]));
        const table = database.transaction("conversations", "readwrite").objectStore("conversations");
        for (const record of args[0]) table.put(record);
        const all = result(table.getAll());
        await new Promise((resolve) => (table.transaction.oncomplete = resolve));
        database.close();
        return all;
    """
    return page.run(body, list(put), version)


def expect_titles(page, *titles):
    page.until(lambda: page.texts("#conversations a") == list(titles))


def act_on_last_row(page, label):
    ActionChains(page.browser, duration=0).move_to_element(page.find("#conversations li")).perform()
    page.press(label)


def import_text(page, path, text):
    path.write_text(text, newline="")
    page.browser.find_element(By.ID, "import-file").send_keys(str(path))


def download(page, place, path):
    page.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(path.parent))
    page.click(place)
    return json.loads(page.until(lambda: path.exists() and path.read_text()))


def test_conversations_are_listed_opened_renamed_and_deleted(page, stage):
    stage.reply("A")
    page.chat("First")
    page.click("#new-chat")
    page.find("#welcome")
    stage.reply("B")
    page.chat("Second")
    page.reload()
    expect_titles(page, "Second", "First")
    assert page.run("return conversations.scrollWidth - conversations.clientWidth") == 0
    page.click("#conversations a")
    page.until(lambda: page.messages() == ["First", "A"])
    page.browser.back()
    page.until(lambda: page.messages() == ["Second", "B"])
    act_on_last_row(page, "Rename conversation")
    page.find("#question-input")
    page.type("Renamed", Keys.ENTER)
    expect_titles(page, "Second", "Renamed")
    act_on_last_row(page, "Delete conversation")
    page.click("#question [data-closes]")
    assert len(records(page)) == 2
    act_on_last_row(page, "Delete conversation")
    page.click("#question-accept")
    expect_titles(page, "Second")
    assert [record["title"] for record in records(page)] == ["Second"]


def test_a_reply_goes_on_out_of_sight_and_outlives_a_reload(page, stage):
    page.send("Slow")
    stage.write("Start")
    page.expect(".markdown", "Start")
    page.click("#new-chat")
    page.find("#welcome")
    stage.write(" and middle")
    page.until(lambda: records(page)[0]["messages"][1]["content"] == "Start and middle")
    assert page.messages() == []
    page.reload()
    page.click("#conversations a")
    page.expect(".note", "unfinished")
    assert page.messages() == ["Slow", "Start and middle"]


def test_an_export_has_a_version_and_is_imported_without_replacing_anything(page, stage, tmp_path):
    stage.reply("Réponse 🦊", reasoning="Hmm", predicted_n=3)
    page.chat("Hello")
    file = download(page, "#export", tmp_path / "ochre-chats.json")
    assert (file["format"], file["version"]) == ("ochre-chat", 1)
    [conversation] = file["conversations"]
    reply = {"content": "Réponse 🦊", "reasoning": "Hmm", "model": "tiny", "ending": "complete"}
    assert conversation["messages"][1] == {"role": "assistant", "timings": {"predicted_n": 3}, **reply}

    file["conversations"] += [{**SOUND, "id": conversation["id"]}, {**SOUND, "messages": [7]}]
    import_text(page, tmp_path / "in.json", "\ufeff" + json.dumps(file, indent=1).replace("\n", "\r\n"))
    page.expect(
        ".notice", "Imported 1 conversation; 1 already here. Left out 1 damaged, starting with number 3: message 1"
    )
    expect_titles(page, "Hello", "Sound")
    for text, cause in [("{", "not JSON"), ("[]", "not exported"), (json.dumps({**file, "version": 2}), "version 2")]:
        import_text(page, tmp_path / "in.json", text)
        page.expect(".notice", cause)
    assert len(records(page)) == 2


@pytest.mark.parametrize(
    "fields",
    [{"messages": "lost"}, {"messages": [None]}, {"messages": [{"role": "assistant", "content": "", "reasoning": 1}]}]
    + [{"title": None}],
)
def test_a_damaged_conversation_is_kept_and_can_be_exported(page, stage, tmp_path, fields):
    page.find("#no-conversations")
    damaged = {**SOUND, "id": "damaged", "updated": 1, **fields}
    records(page, [damaged, {**SOUND, "revision": 1}])
    page.reload()
    page.click('a[href="#damaged"]')
    page.expect(".notice", "damaged, and was left as it is")
    assert download(page, ".notice button:not(.icon)", tmp_path / "ochre-chat-damaged.json")["conversations"] == [
        damaged
    ]
    stage.reply("Fine")
    page.chat("New")
    assert len(records(page)) == 3 and damaged in records(page)
    act_on_last_row(page, "Delete conversation")
    page.click("#question-accept")
    expect_titles(page, "New", "Sound")


def test_a_newer_database_is_left_alone_and_chat_still_works(page, stage, tmp_path):
    page.find("#no-conversations")
    newer = records(page, [{"id": "future", "branches": []}], version=2)
    page.reload()
    page.expect(".notice", "newer version of ochre")
    stage.reply("Fine")
    page.chat("Hello")
    [exported] = download(page, "#export", tmp_path / "ochre-chats.json")["conversations"]
    assert [message["content"] for message in exported["messages"]] == ["Hello", "Fine"]
    assert records(page, version=2) == newer


@pytest.mark.parametrize(
    ("stored", "cause"),
    [('{"version":2,"system":["x"]}', "newer"), ('{"system":"precious', "damaged"), ("7", "damaged")],
)
def test_newer_or_damaged_settings_are_kept(page, stage, stored, cause):
    page.run("localStorage['ochre.settings'] = args[0]", stored)
    page.reload()
    page.expect(".notice", cause)
    page.configure(top_k=3)
    stage.reply("Fine")
    page.chat("Hello")
    assert stage.chats[0]["top_k"] == 3
    assert stored in page.run("return Object.values(localStorage)")


def test_a_second_tab_follows_along_and_a_clash_makes_a_copy(page, stage):
    browser = page.browser
    stage.reply("A")
    page.chat("Shared")
    first, url = browser.current_window_handle, browser.current_url
    browser.switch_to.new_window("tab")
    page.open(url)
    stage.reply("B")
    page.chat("From the second")
    browser.close()
    browser.switch_to.window(first)
    page.until(lambda: page.messages() == ["Shared", "A", "From the second", "B"])

    [record] = records(page)
    theirs = {**record, "revision": record["revision"] + 1, "messages": SOUND["messages"]}
    records(page, [theirs])
    stage.reply("C")
    page.chat("Mine")
    page.expect(".notice", "saved as a copy")
    expect_titles(page, "Shared (copy)", "Shared")
    assert theirs in records(page)


def test_a_full_storage_is_reported_and_the_next_save_catches_up(page, stage):
    page.find("#no-conversations")
    page.run("""
        window.put = IDBObjectStore.prototype.put;
        IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError"); };
    """)
    stage.reply("A")
    page.chat("One")
    page.expect(".notice", "storage is full")
    expect_titles(page, "One")
    page.run("IDBObjectStore.prototype.put = window.put")
    stage.reply("B")
    page.chat("Two")
    assert [message["content"] for message in records(page)[0]["messages"]] == ["One", "A", "Two", "B"]
    assert page.shown(".notice") == []
