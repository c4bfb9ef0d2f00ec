# /// script
# requires-python = "==3.11.*"
# dependencies = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
# ///
"""Two-party naive Bayes with SecretFlow SPU: secret model, secret rows, argmin inside.

Two processes talk over 127.0.0.1. The owner splits the model into a random pad
(user, rank 0) and the padded model (cloud, rank 1), then takes no further part.
Only the user receives the output, and the output holds only the label.
SEMI2K needs a trusted dealer; SPU's default lets rank 0 play it, which is not private.
Figures are per warm request; CPU and bytes (write syscalls) are summed over both parties.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import socket
import statistics
import tempfile
import time

import numpy as np


def make_problem(classes, values, rows, scale):
    """Random categorical model and rows drawn from it.

    Returns one-hot rows, integer costs (-log p * scale; lowest total wins; the
    prior is folded into feature 0) and the float64 labels.
    """
    rng = np.random.default_rng(0)
    prior = rng.dirichlet(np.full(classes, 5.0))
    tables = [0.98 * rng.dirichlet(np.ones(v), classes) + 0.02 / v for v in values]
    cost = -np.log(np.hstack(tables)).T
    cost[: values[0]] -= np.log(prior)
    cost -= cost.min(axis=1, keepdims=True)
    truth = rng.choice(classes, rows, p=prior)
    blocks = []
    for table, v in zip(tables, values, strict=False):
        drawn = (rng.random((rows, 1)) > table[truth].cumsum(axis=1)).sum(axis=1)
        blocks.append(np.eye(v, dtype=np.int64)[np.minimum(drawn, v - 1)])
    onehot = np.hstack(blocks)
    return onehot, np.rint(cost * scale).astype(np.int64), (onehot @ cost).argmin(axis=1)


def make_linear_problem(classes, numbers, words, rows):
    """Rows of x and x^2 for Gaussian features, or of word counts; integer costs; the exact labels."""
    rng = np.random.default_rng(0)
    if words:
        x = np.zeros((rows, words), np.int32)
        np.add.at(x, (np.arange(rows)[:, None], rng.integers(words, size=(rows, 20))), 1)
        cost = rng.integers(1 << 12, size=(words, classes))
    else:
        x = rng.integers(1 << 16, size=(rows, numbers))
        x, cost = np.hstack([x << 16, x * x]), rng.integers(1 << 12, size=(2 * numbers, classes))
    x, cost = np.hstack([np.ones((rows, 1), x.dtype), x]), np.vstack([np.zeros(classes, int), cost])
    return x, cost, (x @ cost).argmin(axis=1)


def shape_parser():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--classes", type=int, required=True)
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--values", type=lambda s: [int(v) for v in s.split(",")], help="of each category")
    kind.add_argument("--numbers", type=int, help="Gaussian features, in the 64-bit ring")
    kind.add_argument("--words", type=int, help="a vocabulary's size")
    parser.add_argument("--rows", type=int, default=1, help="rows per request")
    parser.add_argument("--repeat", type=int, default=5, help="timed requests")
    return parser


def counters():
    with open("/proc/self/io") as io:
        written = int(dict(line.split(": ") for line in io)["wchar"])
    return np.array([time.perf_counter(), time.process_time(), written])


def party(rank, args, ports, model_share, requests, results):
    import jax
    import jax.numpy as jnp
    import spu
    from spu import libspu
    from spu.utils import frontend

    jax.config.update("jax_enable_x64", args.ring == 64)
    log = libspu.logging.LogOptions()
    log.enable_console_logger, log.system_log_path = args.profile, os.path.join(args.logs, f"{rank}.log")
    log.log_level = libspu.logging.LogLevel.INFO if args.profile else libspu.logging.LogLevel.ERROR
    libspu.logging.setup_logging(log)
    config = libspu.RuntimeConfig()
    config.ParseFromJsonString(
        json.dumps(
            {  # the OT kind is reachable through JSON only
                "protocol": args.protocol,
                "field": f"FM{args.ring}",
                "cheetah_2pc_config": {"ot_kind": args.ot, "disable_matmul_pack": not args.pack},
            }
        )
    )
    config.experimental_enable_colocated_optimization = True
    config.enable_pphlo_profile = config.enable_hal_profile = args.profile and rank == 0
    config.max_concurrency = args.threads
    integer, unsigned = np.dtype(f"int{args.ring}").type, np.dtype(f"uint{args.ring}").type
    shift = args.ring - (args.classes - 1).bit_length()

    low, high = np.triu_indices(args.classes, 1)

    def tournament(rows, user_part, cloud_model):
        # The class index rides in the low bits; the last product wipes out the score.
        return jnp.min(rows @ cloud_model + user_part, axis=1) * integer(1 << shift - 2)

    def pairs(rows, user_part, cloud_model):
        # Every comparison at once: fewer round trips, quadratic work. Output is one-hot.
        scores = rows @ cloud_model + user_part
        less = scores[:, low] < scores[:, high]
        beats = jnp.concatenate([less, ~less], axis=1)
        duels = np.argsort(np.concatenate([low, high])).reshape(args.classes, -1)
        return jnp.all(beats[:, duels], axis=2)

    classify = {"tournament": tournament, "pairs": pairs}[args.method]
    width, secret = len(model_share), libspu.Visibility.VIS_SECRET
    names = ["rows", "user_part", "cloud_model"]
    shapes = [(args.rows, width), (args.rows, args.classes), (width, args.classes)]
    blank = [np.zeros(shape, integer) for shape in shapes]
    program, _ = frontend.compile(
        frontend.Kind.JAX, classify, blank, {}, names, [secret] * 3, lambda _: ["label"]
    )
    desc = libspu.link.Desc()
    for i, port in enumerate(ports):
        desc.add_party(f"p{i}", f"127.0.0.1:{args.via[i] if args.via and i != rank else port}")
    desc.recv_timeout_ms, desc.connect_retry_interval_ms, desc.connect_retry_times = 400_000, 100, 300
    link = libspu.link.create_brpc(desc, rank)
    link.barrier()
    before = counters()
    runtime, io = spu.Runtime(link, config), spu.Io(2, config)

    def feed(index, owner, value):
        value = value if rank == owner else blank[index]
        runtime.set_var(names[index], io.make_shares(value, secret, owner)[rank])

    feed(2, 1, model_share)
    spent, labels = [], []
    for rows in requests:
        feed(0, 0, rows)
        feed(1, 0, rows @ model_share if rank == 0 else None)
        runtime.run(program)
        share = runtime.get_var("label")
        if rank == 1:
            link.send(0, pickle.dumps(share))
        else:
            opened = io.reconstruct([share, pickle.loads(link.recv(1))])
            labels.append(
                opened.argmax(axis=1) if classify is pairs else opened.astype(unsigned) >> unsigned(shift)
            )
        after = counters()
        spent.append(after - before)
        before = after
    results.put((rank, np.array(spent), labels))
    link.barrier()
    link.stop_link()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports


def main():
    parser = shape_parser()
    parser.add_argument("--protocol", choices=["CHEETAH", "SEMI2K"], default="CHEETAH")
    parser.add_argument(
        "--ot", choices=["YACL_Softspoken", "YACL_Ferret", "EMP_Ferret"], default="YACL_Softspoken"
    )
    parser.add_argument("--method", choices=["tournament", "pairs"], default="tournament")
    parser.add_argument("--pack", action="store_true", help="pack matmul replies: fewer bytes")
    parser.add_argument("--threads", type=int, default=1, help="per party")
    parser.add_argument("--ports", type=lambda s: [int(v) for v in s.split(",")], help="to listen on")
    parser.add_argument(
        "--via", type=lambda s: [int(v) for v in s.split(",")], help="ports that lead to those"
    )
    parser.add_argument("--profile", action="store_true")
    args = parser.parse_args()
    logs = tempfile.TemporaryDirectory()  # SPU insists on a log file
    args.logs = logs.name
    count = args.repeat + 1  # the first request pays for key and OT set-up
    args.ring = 64 if args.numbers else 32
    integer = np.dtype(f"int{args.ring}")
    if args.values:
        onehot, cost, exact = make_problem(args.classes, args.values, args.rows * count, 1024)
    else:
        onehot, cost, exact = make_linear_problem(args.classes, args.numbers, args.words, args.rows * count)
        args.values = [1]  # the first column is the constant
    # Two guard bits under the class index absorb an off-by-one from CHEETAH's matmul.
    tagged = (cost << (args.classes - 1).bit_length() + 2).astype(integer)
    tagged[: args.values[0]] += 4 * np.arange(args.classes, dtype=integer) + 2
    # Fold each later feature's first value into feature 0: a narrower matrix, same scores.
    first = np.cumsum(args.values[:-1], dtype=int)
    base = tagged[first]
    tagged[: args.values[0]] += base.sum(axis=0, dtype=integer)
    tagged[args.values[0] : sum(args.values)] -= np.repeat(base, args.values[1:], axis=0)
    tagged, narrow = np.delete(tagged, first, axis=0), np.delete(onehot, first, axis=1)
    pad = np.frombuffer(os.urandom(tagged.nbytes), integer).reshape(tagged.shape)
    inputs = [(pad, np.split(narrow.astype(integer, order="C"), count)), (tagged - pad, [None] * count)]
    spawn = multiprocessing.get_context("spawn")
    results, ports = spawn.Queue(), args.ports or free_ports(2)
    parties = [
        spawn.Process(target=party, args=(rank, args, ports, *inputs[rank], results), daemon=True)
        for rank in (0, 1)
    ]
    for process in parties:
        process.start()
    (_, user, labels), (_, cloud, _) = sorted(results.get(timeout=400) for _ in parties)
    for process in parties:
        process.kill()  # an orderly link shutdown idles for seconds
        process.join()
    both, labels = user + cloud, np.concatenate(labels)
    correct = bool((labels == (onehot @ cost).argmin(axis=1)).all())
    print(
        json.dumps(
            {
                "peer": f"spu/{args.protocol}"
                + (f"/{args.ot}" + "/pack" * args.pack) * (args.protocol == "CHEETAH"),
                "classes": args.classes,
                "rows": args.rows,
                "method": args.method,
                "wall_s": statistics.median(user[1:, 0]),
                "cpu_s": statistics.median(both[1:, 1]),
                "bytes": int(both[1:, 2].mean()),
                "mean_wall_s": user[1:, 0].mean(),
                "first_wall_s": user[0, 0],
                "first_bytes": int(both[0, 2]),
                "correct": correct,
                "float_agreement": float((labels == exact).mean()),
            }
        )
    )
    raise SystemExit(not correct)


if __name__ == "__main__":
    main()
