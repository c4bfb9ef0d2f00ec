import { timestampDate } from "@bufbuild/protobuf/wkt";
import type { CallOptions } from "@connectrpc/connect";

import { Classifier } from "./classifier.js";
import { Endpoint, type EndpointOptions } from "./endpoint.js";
import { InputError, malformed } from "./errors.js";
import { ClassificationService } from "./gen/veilml/v1/classification_pb.js";
import { type ModelInfo, ModelStoreService } from "./gen/veilml/v1/model_store_pb.js";
import { Token } from "./token.js";

export interface ConnectOptions extends EndpointOptions {
  /** An earlier login's credential. */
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
  readonly #store: Endpoint<typeof ModelStoreService>;
  readonly #runner: Endpoint<typeof ClassificationService>;
  #credential: string | undefined;

  constructor(
    store: Endpoint<typeof ModelStoreService>,
    runner: Endpoint<typeof ClassificationService>,
    credential?: string,
  ) {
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

  /** Opens a session with a token, or with the path of its file. Keep the classifier for many calls. */
  async classifier(token: Token | string | URL): Promise<Classifier> {
    return Classifier.open(
      this.#runner,
      () => this.#options(),
      token instanceof Token ? token : await Token.load(token),
    );
  }

  close(): void {
    this.#store.close();
    this.#runner.close();
  }

  #options(): CallOptions {
    const headers = this.#credential ? { authorization: `Bearer ${this.#credential}` } : undefined;
    return { headers, timeoutMs: CALL_TIMEOUT_MS };
  }
}

/** Connects to the model-store at HOST:PORT, which names the runner. */
export async function connect(address: string, options: ConnectOptions = {}): Promise<Client> {
  const credential = options.credential?.trim();
  // The HTTP library would quote a bad header in its error.
  if (credential && /[^!-~]/.test(credential))
    throw new InputError("The credential is damaged.", "Log in again.");
  const store = new Endpoint(ModelStoreService, "model-store", address, options);
  try {
    const { runnerAddress } = await store.call((stub) => stub.describe({}, { timeoutMs: CALL_TIMEOUT_MS }));
    return new Client(
      store,
      new Endpoint(ClassificationService, "runner", options.runner ?? runnerAddress, options),
      credential,
    );
  } catch (error) {
    store.close();
    throw error;
  }
}
