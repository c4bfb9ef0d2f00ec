// An OpenID Connect provider on loopback, with the device flow. Its login page takes any name.
// Arguments: the folder of its certificate, and the secret of the client "veilml".
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const [folder, secret] = process.argv.slice(2);
const server = createServer({ cert: readFileSync(`${folder}/tls.crt`), key: readFileSync(`${folder}/tls.key`) });
const device = { grant_types: ["urn:ietf:params:oauth:grant-type:device_code"], response_types: [], redirect_uris: [] };

server.listen(0, "127.0.0.1", () => {
  const issuer = `https://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [
      { client_id: "veilml", client_secret: secret, ...device },
      { client_id: "veilml-public", token_endpoint_auth_method: "none", ...device },
    ],
    features: { deviceFlow: { enabled: true } },
    claims: { openid: ["sub"], profile: ["preferred_username"], email: ["email"] },
    // The subject "ann#2" is another person who also likes to be called ann.
    findAccount: (_context, sub) => ({
      accountId: sub,
      claims: () => ({ sub, preferred_username: `${sub.split("#")[0]}@example.org` }),
    }),
  });
  server.on("request", provider.callback());
  console.log(`issuer ${issuer}`);
});
process.stdin.resume().on("end", () => process.exit()); // it ends with the tests, however they end
