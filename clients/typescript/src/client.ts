import { timestampDate } from "@bufbuild/protobuf/wkt";
import type { CallOptions } from "@connectrpc/connect";

import { Classifier } from "./classifier.js";
import { Endpoint, type RetryOptions } from "./endpoint.js";
import { InputError, malformed } from "./errors.js";
import { ClassificationService } from "./gen/veilml/v1/classification_pb.js";
import { type ModelInfo, ModelStoreService } from "./gen/veilml/v1/model_store_pb.js";
import type { Platform } from "./platform.js";
import { Token } from "./token.js";

export interface ClientOptions extends RetryOptions {
  /** An API key, or an earlier login's credential. */
  credential?: string;
  /** Replaces the runner's address that the store gives out. */
  runner?: string;
}

const CALL_TIMEOUT_MS = 60_000;

/** Printing a login does not show its credential. */
export class Login {
  readonly #credential: string;

  constructor(
    readonly account: string,
    readonly expires: Date,
    credential: string,
  ) {
    this.#credential = credential;
  }

  get credential(): string {
    return this.#credential;
  }
}

/** A connection to one deployment. Make it with `connect`. */
export class Client {
  readonly #platform: Platform;
  readonly #store: Endpoint<typeof ModelStoreService>;
  readonly #runner: Endpoint<typeof ClassificationService>;
  #credential: string | undefined;

  constructor(
    platform: Platform,
    store: Endpoint<typeof ModelStoreService>,
    runner: Endpoint<typeof ClassificationService>,
    credential?: string,
  ) {
    this.#platform = platform;
    this.#store = store;
    this.#runner = runner;
    this.#credential = credential;
  }

  async login(name: string, password: string): Promise<Login> {
    const { credential } = await this.#store.call((store) =>
      store.login({ name, password }, { timeoutMs: CALL_TIMEOUT_MS }),
    );
    if (!credential?.expireTime) throw malformed("The store sent no credential.");
    this.#credential = credential.secret;
    return new Login(credential.account, timestampDate(credential.expireTime), credential.secret);
  }

  async logout(): Promise<void> {
    await this.#store.call((store) => store.logout({}, this.#options()));
    this.#credential = undefined;
  }

  /** The newest version of each model in the catalogue, with your own grant. */
  async models(filter: { search?: string; owner?: string } = {}): Promise<ModelInfo[]> {
    const models: ModelInfo[] = [];
    let pageToken = "";
    do {
      const page = await this.#store.call((store) =>
        store.listModels({ ...filter, pageToken }, this.#options()),
      );
      models.push(...page.models);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return models;
  }

  /**
   * Opens a session with a token, its text, or the path of its file. Keep the classifier for many calls.
   * Without a `version`, it keeps to the one that is newest now.
   */
  async classifier(
    source: Token | string | URL,
    { version }: { version?: number } = {},
  ): Promise<Classifier> {
    if (version !== undefined && !(Number.isInteger(version) && version >= 1 && version < 2 ** 32))
      throw new InputError("A version is a whole number from 1.");
    const token = source instanceof Token ? source : Token.parse(await this.#tokenText(source));
    const engine = this.#platform.createEngine(token);
    return Classifier.open({ runner: this.#runner, options: () => this.#options(), engine, token }, version);
  }

  close(): void {
    this.#store.close();
    this.#runner.close();
    this.#platform.close?.();
  }

  async #tokenText(source: string | URL): Promise<string> {
    if (typeof source === "string" && source.trimStart().startsWith("{")) return source;
    if (this.#platform.readToken) return this.#platform.readToken(source);
    throw new InputError(
      "This is not a token's text.",
      "Pass the contents of the token file, not its address.",
    );
  }

  #options(): CallOptions {
    const headers = this.#credential ? { authorization: `Bearer ${this.#credential}` } : undefined;
    return { headers, timeoutMs: CALL_TIMEOUT_MS };
  }
}

/** Connects to a model-store, which names the runner, or to a gateway. The client takes over the platform. */
export async function connectWith(
  platform: Platform,
  address: string,
  options: ClientOptions = {},
): Promise<Client> {
  let store: Endpoint<typeof ModelStoreService> | undefined;
  try {
    const credential = options.credential?.trim();
    // The HTTP library would quote a bad header in its error.
    if (credential && /[^!-~]/.test(credential))
      throw new InputError("The credential is damaged.", "Copy the key again, or log in again.");
    store = new Endpoint(platform, ModelStoreService, "model-store", address, options);
    const { runnerAddress } = await store.call((stub) => stub.describe({}, { timeoutMs: CALL_TIMEOUT_MS }));
    const runners = options.runner ?? (platform.viaGateway ? address : runnerAddress);
    const runner = new Endpoint(platform, ClassificationService, "runner", runners, options);
    return new Client(platform, store, runner, credential);
  } catch (error) {
    store?.close();
    platform.close?.();
    throw error;
  }
}
