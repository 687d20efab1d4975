import { expect } from "@playwright/test";
import { textbox } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { copyProject, pipInstall } from "./install.ts";

let enter: string;

test.beforeAll(async ({ sandbox }) => {
  enter = await pipInstall(sandbox, "streamlit", "streamlit");
  await copyProject(sandbox, "streamlit");
});

for (const access of ACCESSES)
  test(`Streamlit: widgets change the page (${access})`, async ({ start, open, allowedComplaints }) => {
    // It reports usage to its makers, and there is no route out.
    allowedComplaints.push(/metrics\.json|metrics config/);
    // With a display it would start the desktop's browser. The empty line answers its request for an email address.
    await start(8501, `${enter} && echo | env -u DISPLAY streamlit run app.py`);
    const { page } = await open(access, 8501);
    await expect(page.getByRole("heading", { name: "Hello, stranger" })).toBeVisible();
    await textbox(page, "Name").fill("Ada");
    await textbox(page, "Name").press("Enter");
    await expect(page.getByRole("heading", { name: "Hello, Ada" })).toBeVisible();

    // This one goes over HTTP, with a token against forgery from a cookie.
    const file = { name: "note.txt", mimeType: "text/plain", buffer: Buffer.from("uploaded") };
    await page.locator("input[type=file]").setInputFiles(file);
    await expect(page.getByText("It says: uploaded")).toBeVisible();
  });
