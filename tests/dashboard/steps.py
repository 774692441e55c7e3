"""Things that a person does on the pages."""

from playwright.sync_api import expect


def click(page, name):
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


def drop(page, filename, text):
    files = page.evaluate_handle(
        "([name, text]) => { const t = new DataTransfer(); t.items.add(new File([text], name)); return t; }",
        [filename, text],
    )
    page.get_by_text("Drop a file here").dispatch_event("drop", {"dataTransfer": files})


def train(page, fields, outcome="succeeded"):
    """Fill in the training form, and wait for the job's end."""
    page.get_by_text("Network and training").click()
    for label, value in ({"max_steps": "40"} | fields).items():
        page.get_by_label(label, exact=True).fill(value)
    click(page, "Start training")
    expect(page.get_by_role("link", name="View the model").or_(page.get_by_role("alert"))).to_be_visible()
    expect(page.locator(".title .badge").first).to_have_text(outcome, timeout=1000)


def readout(page, chart, back=0):
    """Read a chart by keyboard, so many points before its end: the time, then each layer's label and value."""
    figure = page.get_by_role("figure", name=chart)
    expect(figure.locator("canvas")).to_be_visible()
    for key in ["End", *["ArrowLeft"] * back]:
        figure.press(key)
    return [text.strip() for text in figure.locator(".readout :is(strong, span, b)").all_text_contents()]
