# /// script
# requires-python = "==3.11.*"
# dependencies = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
# ///
"""Oblivious Lloyd k-means on SecretFlow SPU: two processes, TCP on 127.0.0.1.

    --method sml (Python 3.10 only):
        pip install sf-sml==0.1.0.dev20250623 spu==0.9.4.dev20250618 jax==0.4.34 jaxlib==0.4.34 numpy==1.26.4

Rows, start, assignments, counts and intermediate centroids stay secret-shared; the
iteration count is public and only the last centroids are opened. Prints one JSON line.
Linux only (bytes are read from the kernel's TCP counters).

Protocols: cheetah needs no dealer. semi2k here lets party 0 deal the triples (the only
dealer the wheel ships; SPU calls it unsafe), so it is a floor for a dealer design and
its bytes leave out the dealer's traffic. aby3 runs three parties with an honest majority.
Methods: tuned = integer arithmetic, tournament argmin, exact long division;
plain = the JAX a careful user would write first; sml = SecretFlow's own KMEANS.
wall_s and cpu_s cover key/OT set-up and all iterations, not imports or compilation.
"""

import argparse
import json
import multiprocessing
import os
import resource
import socket
import struct
import tempfile
import time

import numpy as np


def make_data(rows, dims, clusters, seed):
    """Overlapping Gaussian blobs scaled into [0, 1]; the first rows are the start."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(-1, 1, (clusters, dims))
    x = means[rng.integers(clusters, size=rows)] + rng.normal(0, 0.15, (rows, dims))
    x = (x - x.min()) / (x.max() - x.min())
    return x, x[:clusters].copy()


def nearest(x, centroids):
    return ((x[:, None] - centroids[None]) ** 2).sum(2).argmin(1)


def plain_lloyd(x, centroids, iterations):
    for _ in range(iterations):
        labels = nearest(x, centroids)
        centroids = np.array(
            [x[labels == k].mean(0) if (labels == k).any() else c for k, c in enumerate(centroids)]
        )
    return centroids


def tuned_step(bits, update):
    import jax.numpy as jnp
    from jax import lax

    def one_hot_min(scores):
        """(K, n) scores to (K, n) flags with K - 1 comparisons a row; ties go to the first."""
        if len(scores) == 1:
            return None
        pairs = len(scores) // 2
        left, right = (lax.slice_in_dim(scores, i, 2 * pairs, 2) for i in (0, 1))
        right_wins = right < left
        if len(scores) == 2:
            return jnp.concatenate([~right_wins, right_wins])
        above = one_hot_min(jnp.concatenate([jnp.where(right_wins, right, left), scores[2 * pairs :]]))
        right_flag = above[:pairs] & right_wins
        flags = jnp.stack([above[:pairs] ^ right_flag, right_flag], 1).reshape(2 * pairs, -1)
        return jnp.concatenate([flags, above[pairs:]])

    def dots(x, centroids):
        """spu 0.9.5 segfaults on this product in the 32-bit ring at K = 8 and 15, so go five at a time."""
        size = 5 if x.dtype == jnp.int32 else len(centroids)
        return jnp.concatenate([centroids[k : k + size] @ x.T for k in range(0, len(centroids), size)])

    def step(x, centroids):
        scores = (centroids * centroids).sum(1, keepdims=True) - 2 * dots(x, centroids)
        flags = one_hot_min(scores)[:-1]  # the last cluster is the total less the others
        minus = -flags.astype(x.dtype)  # negating converts the bit shares once, not once a use
        counts = -minus.sum(1, keepdims=True)
        sums = -(minus @ x) if update == "matmul" else jnp.where(flags[:, :, None], x[None], 0).sum(1)
        sums = jnp.concatenate([sums, x.sum(0, keepdims=True) - sums.sum(0, keepdims=True)])
        counts = jnp.concatenate([counts, len(x) - counts.sum(0, keepdims=True)])
        rest, mean = 2 * sums + counts, jnp.zeros_like(sums)  # rounds to nearest
        for bit in reversed(range(0, bits, 5)):  # five quotient bits a round: rounds cost more than width
            unit = counts * (2 << bit)
            digits = np.arange(1, 1 << min(5, bits - bit), dtype=x.dtype)[:, None, None]
            fits = rest >= unit * digits
            mean += fits.astype(x.dtype).sum(0) * (1 << bit)
            if bit:
                rest -= jnp.where(fits, unit, 0).sum(0)
        return jnp.where(counts < 1, centroids, mean)

    return step


def plain_step(x, centroids):
    import jax.numpy as jnp

    labels = jnp.argmin((centroids * centroids).sum(1) - 2 * x @ centroids.T, axis=1)
    flags = (labels[None] == jnp.arange(len(centroids))[:, None]).astype(x.dtype)
    counts = flags.sum(1, keepdims=True)
    return jnp.where(counts < 0.5, centroids, flags @ x / jnp.maximum(counts, 1))


def sml_step(x, centroids):
    from sml.cluster.kmeans import KMEANS

    return KMEANS(len(centroids), len(x), init=centroids, max_iter=1).fit(x)._centers


def runtime_config(args):
    from spu import libspu

    kind = {"ferret": "YACL_Ferret", "softspoken": "YACL_Softspoken", "emp": "EMP_Ferret"}[args.ot]
    settings = {
        "protocol": args.protocol.upper(),
        "field": f"FM{args.ring}",
        "cheetah_2pc_config": {"ot_kind": kind, "disable_matmul_pack": args.no_pack},
    }
    config = libspu.RuntimeConfig()
    config.ParseFromJsonString(json.dumps(settings))  # the wheel does not export the OT enum
    config.max_concurrency = args.threads
    config.enable_pphlo_profile = config.enable_hal_profile = args.profile
    return config


def tcp_bytes_received():
    """Payload bytes that reached this process's own TCP sockets."""
    total = 0
    for fd in os.listdir("/proc/self/fd"):
        try:
            if os.readlink(f"/proc/self/fd/{fd}").startswith("socket:"):
                with socket.fromfd(int(fd), socket.AF_INET, socket.SOCK_STREAM) as s:
                    total += struct.unpack_from(
                        "Q", s.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 128
                    )[0]
        except OSError:
            pass
    return total


def party(rank, ports, args, code, shares, pipe):
    from spu import api, libspu

    log = libspu.logging.LogOptions()
    log_file = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
    log.enable_console_logger, log.system_log_path = args.profile and rank == 0, log_file.name
    libspu.logging.setup_logging(log)
    desc = libspu.link.Desc()
    desc.recv_timeout_ms, desc.connect_retry_interval_ms, desc.connect_retry_times = 90_000, 100, 300
    desc.http_max_payload_size = 32 << 20
    for i, port in enumerate(ports):
        desc.add_party(f"party{i}", f"127.0.0.1:{args.via[i] if args.via and i != rank else port}")
    link = libspu.link.create_brpc(desc, rank)
    program = libspu.Executable("lloyd", ["x", "c"], ["c"], code)
    link.barrier()
    start, cpu, marks = time.perf_counter(), time.process_time(), []
    runtime = api.Runtime(link, runtime_config(args))
    for name, share in shares.items():
        runtime.set_var(name, share)
    for _ in range(args.iterations):
        runtime.run(program)
        marks.append(time.perf_counter() - start)
    link.barrier()
    pipe.send(
        {
            "share": runtime.get_var("c"),
            "marks": marks,
            "cpu": time.process_time() - cpu,
            "bytes": tcp_bytes_received(),
            "rss": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        }
    )
    link.stop_link()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {
        "rows": 400,
        "dims": 2,
        "clusters": 3,
        "iterations": 15,
        "seed": 1,
        "threads": 1,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--protocol", choices=["cheetah", "semi2k", "aby3"], default="cheetah")
    parser.add_argument("--method", choices=["tuned", "plain", "sml"], default="tuned")
    parser.add_argument("--ring", type=int, choices=[32, 64], default=64)
    parser.add_argument(
        "--bits", type=int, help="bits a coordinate (tuned); default 18, or what the ring holds"
    )
    parser.add_argument("--ot", choices=["ferret", "softspoken", "emp"], default="ferret")
    parser.add_argument("--update", choices=["matmul", "select"], default="matmul")
    parser.add_argument(
        "--no-pack", action="store_true", help="ask for no ciphertext packing (no effect seen in 0.9.5)"
    )
    parser.add_argument("--ports", type=lambda s: [int(v) for v in s.split(",")], help="to listen on")
    parser.add_argument(
        "--via", type=lambda s: [int(v) for v in s.split(",")], help="ports that lead to those"
    )
    parser.add_argument("--profile", action="store_true")
    args = parser.parse_args()

    import jax
    from spu import api, libspu
    from spu.utils import frontend

    x, start = make_data(args.rows, args.dims, args.clusters, args.seed)
    if args.method == "tuned":
        jax.config.update("jax_enable_x64", args.ring == 64)
        room = args.ring - 1
        bits = args.bits or min(18, int((room - np.log2(args.dims)) / 2), int(room - 1 - np.log2(args.rows)))
        scale, step = (1 << bits) - 1, tuned_step(bits, args.update)
        inputs = [np.rint(a * scale).astype(f"int{args.ring}") for a in (x, start)]
    else:
        bits, scale, step = 18, 1, {"plain": plain_step, "sml": sml_step}[args.method]
        inputs = [a.astype("float32") for a in (x, start)]

    secret = libspu.Visibility.VIS_SECRET
    options = libspu.CompilerOptions(disable_select_optimization=args.method == "tuned")
    began = time.perf_counter()
    program, _ = frontend.compile(
        frontend.Kind.JAX, step, inputs, {}, ["x", "c"], [secret] * 2, lambda _: ["c"], copts=options
    )
    compile_s = time.perf_counter() - began
    parties = 3 if args.protocol == "aby3" else 2
    io = api.Io(parties, runtime_config(args))
    x_shares, c_shares = (io.make_shares(a, secret) for a in inputs)

    context, ports, pipes, workers = (
        multiprocessing.get_context("spawn"),
        args.ports or free_ports(parties),
        [],
        [],
    )
    for rank in range(parties):
        ours, theirs = context.Pipe(duplex=False)
        shares = {"x": x_shares[rank], "c": c_shares[rank]}
        workers.append(
            context.Process(target=party, args=(rank, ports, args, program.code, shares, theirs), daemon=True)
        )
        workers[-1].start()
        theirs.close()
        pipes.append(ours)
    results = [pipe.recv() for pipe in pipes]
    for worker in workers:
        worker.join(2)

    got = io.reconstruct([r["share"] for r in results]) / scale
    want = plain_lloyd(x, start, args.iterations)
    marks = np.max([r["marks"] for r in results], axis=0)
    report = {"peer": "spu", **vars(args), "bits": bits}
    report.update(
        wall_s=round(marks[-1], 3),
        first_iteration_s=round(marks[0], 3),
        cpu_s=round(sum(r["cpu"] for r in results), 3),
        compile_s=round(compile_s, 3),
        bytes_sent=sum(r["bytes"] for r in results),
        peak_rss_mb=max(r["rss"] for r in results) >> 10,
        max_centroid_error=float(np.abs(got - want).max()),
        label_agreement=float((nearest(x, got) == nearest(x, want)).mean()),
    )
    print(json.dumps(report))


if __name__ == "__main__":
    main()
