/** The choice between Score and the sparse calls. It follows from the public shape, and never from a row. */
import { VeilError } from "../errors.js";
import type { DecisionPlan } from "./decision.js";
import { Plan } from "./plan.js";
import { type Shape, termsOf } from "./shape.js";
import { SparsePlan } from "./sparse.js";

const MAX_CALL_BYTES = 12 << 20;
/** Well under that limit, so that one chunk holds up its thread only briefly. */
const CHUNK_BYTES = 2 << 20;
const MAX_CHUNK_TERMS = 1 << 22;
/** A crash can lose one chunk that is already charged, so chunks are small. */
const MAX_CHUNK_ROWS = 2048;
/** The rows over which a visitor is taken to spread the cost of fetching an encrypted table. */
const EXPECTED_ROWS = 16;

/** How a model's rows travel. It is plain data. */
export interface Routes {
  /** The most rows of one Score, or 0 if even one row is too large. */
  lookupRows: number;
  /** Present if the sparse calls send fewer bytes than Score. */
  sparse?: { rows: number; rowsPerKey: number; tableBytes: number };
}

function chunkRows(shape: Shape, scoringBytes: number, decision: DecisionPlan): number {
  if (scoringBytes > MAX_CALL_BYTES) return 0;
  const rowBytes = scoringBytes + decision.rowBytes;
  if (rowBytes > MAX_CALL_BYTES) return 0;
  return Math.min(
    MAX_CHUNK_ROWS,
    Math.ceil(CHUNK_BYTES / rowBytes),
    Math.floor(MAX_CHUNK_TERMS / termsOf(shape)),
  );
}

/** The limits on a call bound the model's table as well. */
export function planRoutes(shape: Shape): { routes: Routes; lookups: Plan; sparse: SparsePlan } {
  const lookups = new Plan(shape);
  const sparse = new SparsePlan(shape);
  const lookupBytes = 8 * lookups.scoreBits + lookups.tableBytes;
  const routes: Routes = { lookupRows: chunkRows(shape, lookupBytes, lookups.decision) };
  const { fits, digestBytes, tableBytes, rowsPerKey } = sparse;
  if (fits && digestBytes + tableBytes / EXPECTED_ROWS < lookupBytes) {
    const rows = chunkRows(shape, digestBytes, sparse.decision);
    if (rows) routes.sparse = { rows, rowsPerKey, tableBytes };
  }
  if (!routes.lookupRows && !routes.sparse) {
    const hint = "Use the Python client, which can stream it.";
    throw new VeilError("TOO_LARGE", "One row of this model is too large for the unary calls.", hint);
  }
  return { routes, lookups, sparse };
}
