// A real OpenID Connect provider on loopback, at which a test says who signs on.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";

export const CLIENT = { id: "pols", secret: "a secret of the test's" };

/** The standard has a boolean and a number. These are as Cognito and Auth0 send them. */
const CLAIMS_AS_TEXT = { email_verified: "true", updated_at: "2024-05-06T07:08:09.123Z" };

export class IdentityProvider {
  /** Who the next sign-on is. Every subject claims the same `email`. */
  subject = "";
  email = "";
  issuer = "";
  readonly #listener = createServer();

  async start(redirectUrl: string, method: "client_secret_basic" | "client_secret_post"): Promise<void> {
    await once(this.#listener.listen(0, "127.0.0.1"), "listening");
    this.issuer = `http://127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
    const provider = new Provider(this.issuer, {
      clients: [{ client_id: CLIENT.id, client_secret: CLIENT.secret, redirect_uris: [redirectUrl] }],
      clientAuthMethods: [method],
      clientDefaults: { token_endpoint_auth_method: method },
      claims: { email: ["email", "email_verified"], profile: ["name", "updated_at"] },
      pkce: { required: () => true },
      // Its own pages would fetch a font from another host.
      features: { devInteractions: { enabled: false } },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, email: this.email, name: sub, ...CLAIMS_AS_TEXT }),
      }),
    });
    const handle = provider.callback();
    this.#listener.on("request", (request, response) => {
      // The library takes either method, whichever it advertises.
      if (method === "client_secret_post" && request.url === "/token") delete request.headers.authorization;
      const signOn = async () => {
        const grant = new provider.Grant({ accountId: this.subject, clientId: CLIENT.id });
        grant.addOIDCScope("openid email profile");
        const result = { login: { accountId: this.subject }, consent: { grantId: await grant.save() } };
        await provider.interactionFinished(request, response, result);
      };
      void (request.url?.startsWith("/interaction/") ? signOn() : handle(request, response));
    });
  }

  stop(): void {
    this.#listener.close().closeAllConnections();
  }
}
