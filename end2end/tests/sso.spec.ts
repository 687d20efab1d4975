import { expect } from "@playwright/test";
import { button, heading, link, logIn, region, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { CLIENT, IdentityProvider } from "../support/provider.ts";
import { ACCOUNT } from "../support/server.ts";
import { invite } from "../support/team.ts";

for (const method of ["client_secret_basic", "client_secret_post"] as const) {
  test(`with ${method}, an account is found by its subject and never by its email`, async ({
    ownServer: server,
    newBrowser,
    allowedComplaints,
  }) => {
    allowedComplaints.push(refusal(403));
    const operator = await newBrowser();
    await logIn(operator, server);
    const provider = new IdentityProvider();
    await provider.start(`${server.url}/sso/callback`, method);
    const signOn = async (subject: string, email: string, from = `${server.url}/account`) => {
      Object.assign(provider, { subject, email });
      const page = await newBrowser();
      await page.goto(from);
      await link(page, "Continue with Directory").click();
      return page;
    };
    try {
      await visit(operator, `${server.url}/system`);
      await button(operator, "Configure single sign-on").click();
      await textbox(operator, "Name").fill("Directory");
      await textbox(operator, "Issuer").fill(provider.issuer);
      await textbox(operator, "Client id").fill(CLIENT.id);
      await textbox(operator, "Client secret").fill(CLIENT.secret);
      await button(operator, "Check and save").click();
      await expect(region(operator, "Security")).toContainText(provider.issuer);

      Object.assign(provider, { subject: "the-operator", email: "elsewhere@example.test" });
      await visit(operator, `${server.url}/account`);
      await button(operator, "Link Directory").click();
      await textbox(operator, "Current password").fill(ACCOUNT.password);
      await button(operator, "Continue").click();
      await expect(button(operator, "Unlink Directory")).toBeVisible();

      await expect(region(await signOn("the-operator", "changed@example.test"), "Profile")).toContainText(
        ACCOUNT.email,
      );
      const namesake = await signOn("someone-else", ACCOUNT.email);
      await expect(namesake.getByText("No pols account is linked to that identity")).toBeVisible();
      await link(namesake, "Back to the login page").click();
      await expect(heading(namesake, "Log in")).toBeVisible();
      const invited = await signOn(
        "newcomer",
        "newcomer@example.test",
        await invite(operator, server, "sso", "Member"),
      );
      await expect(heading(invited, "Sandboxes")).toBeVisible();
      await expect(region(operator, "Members")).toContainText("newcomer@example.test");

      await visit(operator, `${server.url}/system`);
      await button(operator, "Turn off").click();
      await button(operator, "Turn it off").click();
      await expect(operator.getByText("Single sign-on is off.")).toBeVisible();
    } finally {
      provider.stop();
    }
  });
}
