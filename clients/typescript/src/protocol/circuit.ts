/** The circuit that finds the best score, as a list of gates. NOT changes no label, so it is left out. */

/** One wire for each item: a number, a candidate or a match. */
type Bundle = number[];

/** XOR gates as (output, left, right) triples, then AND gates whose outputs are the wires from `first`. */
export interface Layer {
  xors: Uint32Array;
  left: Uint32Array;
  right: Uint32Array;
  first: number;
}

/** The wire of every constant, and of the runner's inputs. The user's inputs follow it. */
const ZERO = 0;
const MAX_DUEL_CLASSES = 6;

export function range(length: number): number[] {
  return Array.from({ length }, (_, i) => i);
}

export function bitLength(value: number): number {
  return 32 - Math.clz32(value);
}

/** The pairs of classes whose scores are subtracted to make the circuit's inputs. */
export function differences(classes: number): [number, number][] {
  if (classes > MAX_DUEL_CLASSES) return range(classes - 1).map((i) => [i + 1, 0]);
  return range(classes).flatMap((i) => range(classes - 1 - i).map((j): [number, number] => [i, i + 1 + j]));
}

export class Circuit {
  readonly layers: Layer[] = [];
  readonly outputs: number[] = [];
  wires: number;
  andGates = 0;
  #xors: number[] = [];

  constructor(classes: number, width: number) {
    const items = differences(classes).length;
    const inputs = range(width).map((bit) => range(items).map((item) => 1 + bit * items + item));
    this.wires = 1 + width * items;
    if (classes === 1) return;
    const low = inputs.slice(0, -1);
    const top = inputs[width - 1];
    this.outputs =
      classes > MAX_DUEL_CLASSES ? this.#knockout(classes, low, top) : this.#duels(classes, low, top);
    this.#and([], []); // a last layer, for the XOR gates that are left
  }

  #xor(left: Bundle, right: Bundle): Bundle {
    return left.map((wire, item) => {
      this.#xors.push(this.wires, wire, right[item]);
      return this.wires++;
    });
  }

  /** One layer of AND gates, after all XOR gates made since the last layer. */
  #and(left: Bundle[], right: Bundle[]): Bundle[] {
    const xors = Uint32Array.from(this.#xors);
    const first = this.wires;
    this.layers.push({
      xors,
      left: Uint32Array.from(left.flat()),
      right: Uint32Array.from(right.flat()),
      first,
    });
    this.#xors = [];
    const outputs = left.map((bundle) => bundle.map(() => this.wires++));
    this.andGates += this.wires - first;
    return outputs;
  }

  /** One level of a parallel-prefix adder: joins each `high` position to its `low` one, in place. */
  #join(generate: Bundle[], propagate: Bundle[], highs: number[], lows: number[], last = false): void {
    const left = highs.map((high) => propagate[high]);
    const right = lows.map((low) => generate[low]);
    const parts = last
      ? this.#and(left, right)
      : this.#and([...left, ...left], [...right, ...lows.map((low) => propagate[low])]);
    highs.forEach((high, j) => {
      generate[high] = this.#xor(parts[j], generate[high]);
      if (!last) propagate[high] = parts[highs.length + j];
    });
  }

  /** The carry out of x + y, by a tree of logarithmic depth. */
  #carry(x: Bundle[], y: Bundle[]): Bundle {
    const generate = this.#and(x, y);
    const propagate = x.map((bundle, bit) => this.#xor(bundle, y[bit]));
    let positions = range(x.length);
    while (positions.length > 1) {
      const { firsts, seconds, odd } = paired(positions);
      this.#join(generate, propagate, seconds, firsts, positions.length === 2);
      positions = [...seconds, ...odd];
    }
    return generate[positions[0]];
  }

  /** The runner's number plus `y`, by Sklansky's adder. The result has one more bit. */
  #add(y: Bundle[]): Bundle[] {
    const generate = this.#and(constants(y), y);
    const propagate = [...y];
    for (let s = 0; 1 << s < y.length; s++) {
      const highs = range(y.length).filter((position) => (position >> s) & 1);
      this.#join(
        generate,
        propagate,
        highs,
        highs.map((high) => ((high >> s) << s) - 1),
      );
    }
    return [...y.map((sum, bit) => (bit ? this.#xor(sum, generate[bit - 1]) : sum)), generate[y.length - 1]];
  }

  /** For a few classes: compares every pair, and gives the index of the class that wins all its duels. */
  #duels(classes: number, low: Bundle[], top: Bundle): number[] {
    const flags = this.#xor(this.#carry(constants(low), low), top);
    const pairs = differences(classes);
    const duel = (a: number, b: number) =>
      flags[pairs.findIndex((pair) => pair.includes(a) && pair.includes(b))];
    let wins = range(classes - 1).map((j) => range(classes).map((k) => duel(k, (k + 1 + j) % classes)));
    while (wins.length > 1) {
      const half = wins.length >> 1;
      wins = [...this.#and(wins.slice(0, half), wins.slice(half, 2 * half)), ...wins.slice(2 * half)];
    }
    return range(bitLength(classes - 1)).map((bit) =>
      wins[0].filter((_, k) => (k >> bit) & 1).reduce((sum, wire) => this.#xor([sum], [wire])[0]),
    );
  }

  /** For many classes: a tournament, in which a match's winner keeps its score and its index. */
  #knockout(classes: number, low: Bundle[], top: Bundle): number[] {
    const scores = this.#add(low);
    const width = scores.length;
    scores[width - 1] = this.#xor(scores[width - 1], top);
    const indexes = range(bitLength(classes - 1)).map(() => range(classes).map(() => ZERO));
    let players = [...scores.map((bundle) => [ZERO, ...bundle]), ...indexes];
    while (players[0].length > 1) {
      const bits = players.map(paired);
      const score = bits.slice(0, width);
      const flag = this.#carry(
        score.map(({ firsts }) => firsts),
        score.map(({ seconds }) => seconds),
      );
      const kept = players[0].length === 2 ? bits.slice(width) : bits;
      const changes = this.#and(
        kept.map(() => flag),
        kept.map(({ firsts, seconds }) => this.#xor(firsts, seconds)),
      );
      players = kept.map(({ firsts, odd }, bit) => [...this.#xor(firsts, changes[bit]), ...odd]);
    }
    return players.flat();
  }
}

function constants(like: Bundle[]): Bundle[] {
  return like.map((bundle) => bundle.map(() => ZERO));
}

/** Neighbours as pairs, and the last item if the count is odd. */
function paired(list: number[]): { firsts: number[]; seconds: number[]; odd: number[] } {
  const pairs = range(list.length >> 1);
  return {
    firsts: pairs.map((j) => list[2 * j]),
    seconds: pairs.map((j) => list[2 * j + 1]),
    odd: list.slice(2 * pairs.length),
  };
}
