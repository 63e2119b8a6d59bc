"""The README's chart: each workload's speed as a multiple of its peer's."""


def draw(results, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    shown = [r for r in results if r.value and r.target and not r.is_budget]
    shown = [r for r in shown if not r.title.startswith(("Real set", "Everyday table ", "Two "))]
    shown = [r for r in shown if not r.title.endswith((", small", ", large"))]
    figure = Figure((8, 0.7 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    titles = [result.title for result in shown]
    bars = axes.barh(titles, [result.value for result in shown], color="#3f7d4e", log=True)
    labels = [f"over {int(r.value)}x" if r.is_bound else f"{r.value:.1f}x" for r in shown]
    axes.bar_label(bars, labels, padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_xlim(ticks[0], 2.5 * max(result.value for result in shown))
    axes.set_xlabel("Speed, as a multiple of the compared peer's")
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hedgerow"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
