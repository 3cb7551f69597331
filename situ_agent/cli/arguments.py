"""The `situ` command's arguments. It imports nothing heavy, so that --help is quick."""

import argparse


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parser() -> argparse.ArgumentParser:
    prints = argparse.ArgumentParser(add_help=False)
    prints.add_argument("--json", action="store_true", help="print JSON on standard output")
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument_group("model and method").add_argument
    add(
        "--base-url",
        metavar="URL",
        help="a vLLM server (SITU_BASE_URL); without one, the embedded model runs",
    )
    add(
        "--model",
        metavar="NAME",
        help="the model's name or folder (SITU_MODEL); a server's key is SITU_API_KEY",
    )
    add("--family", metavar="NAME", help="the model's family, if its name does not tell (SITU_FAMILY)")
    add(
        "--preset",
        default="default",
        metavar="NAME",
        help="default, fast, paper, or a baseline such as plain",
    )
    add("--paths", metavar="A,B+C", help="run these paths in place of the preset's")
    add("--selector", metavar="NAME", help="evidence, mean_entropy, majority, perplexity and others")
    add("--samples", type=_positive, metavar="N", help="samples a view")
    add("--budget", type=_positive, metavar="TOKENS", help="the most distinct image tokens for a question")
    add("--timeout", type=float, metavar="SECONDS", help="a question's deadline (120 served, 600 embedded)")
    add(
        "--scouts",
        action=argparse.BooleanOptionalAction,
        help="index the image with small models first (on for the embedded model, off for a served one)",
    )
    add("--min-confidence", type=float, metavar="P", help="an answer under this confidence is unsure (0.5)")
    add("--calibration", metavar="FILE.json", help="weights from `situ calibrate`")

    asks = argparse.ArgumentParser(add_help=False)
    asks.add_argument("--option", action="append", metavar="TEXT", help="a possible answer; give two or more")
    asks.add_argument(
        "--page", type=_positive, metavar="N", help="the page of a PDF, from 1; else it is searched for"
    )
    many = argparse.ArgumentParser(add_help=False)
    many.add_argument("--concurrency", type=_positive, default=8, metavar="N", help="questions at a time (8)")
    opens = argparse.ArgumentParser(add_help=False)
    opens.add_argument(
        "--allow-folder",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder whose images may be named by path",
    )
    opens.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="HOST",
        help="a host whose images may be named by URL",
    )

    main_parser = argparse.ArgumentParser(
        prog="situ", description="Answers about small details in large images."
    )
    commands = main_parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    ask = commands.add_parser(
        "ask", parents=[shared, asks, prints], help="answer a question about images or PDFs"
    )
    ask.add_argument("images", nargs="+", metavar="IMAGE", help="one or more images or PDFs")
    ask.add_argument("question", metavar="QUESTION")
    ask.add_argument("--report", metavar="FILE.html", help="write a page that shows each path's view")

    batch = commands.add_parser("batch", parents=[shared, asks, many], help="ask one question of many images")
    batch.add_argument(
        "source", metavar="FOLDER_OR_LIST", help="a folder, or a file with one image's path a line"
    )
    batch.add_argument("question", metavar="QUESTION")
    batch.add_argument(
        "--out", required=True, metavar="FILE", help="a .jsonl or .csv file; run again to resume"
    )

    serve = commands.add_parser(
        "serve", parents=[shared, opens], help="answer as an OpenAI-compatible endpoint"
    )
    serve.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on; any but loopback needs a key"
    )
    serve.add_argument("--port", type=_positive, default=8080, metavar="N", help="the port (8080)")
    serve.add_argument(
        "--api-key", metavar="KEY", help="the key that clients must send; better set as SITU_SERVE_KEY"
    )
    serve.add_argument(
        "--max-waiting",
        type=int,
        default=256,
        metavar="N",
        help="questions that may wait; more get a 429 (256)",
    )

    commands.add_parser(
        "mcp", parents=[shared, opens], help="offer ask_about_image to an MCP client, over stdio"
    )

    run = commands.add_parser(
        "eval", parents=[shared, many, prints], help="measure accuracy and cost on a data set"
    )
    run.add_argument(
        "dataset", metavar="DATASET", help="a file, a folder, vstar, hrbench-4k, hrbench-8k or mme-realworld"
    )
    run.add_argument("--out", required=True, metavar="DIR", help="where results go; run again to resume")
    run.add_argument("--limit", type=_positive, metavar="N", help="only the first N questions")
    run.add_argument("--seed", type=int, default=0, help="for V*'s option order and the random selector")

    report = commands.add_parser("report", parents=[prints], help="print the tables of a stored run")
    report.add_argument("run", metavar="RUN_FOLDER", help="a folder that `situ eval` wrote")

    fit = commands.add_parser(
        "calibrate", parents=[prints], help="fit the selector and confidence to your model"
    )
    fit.add_argument("runs", nargs="+", metavar="RUN_FOLDER", help="folders that `situ eval` wrote")
    fit.add_argument("--out", required=True, metavar="FILE.json", help="where the calibration goes")

    commands.add_parser(
        "check", parents=[shared, prints], help="say whether a server is usable, and what would fix it"
    )
    return main_parser
