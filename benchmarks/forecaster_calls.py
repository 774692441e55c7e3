"""The cost of the engine's calls that serve sessions, for a default hourly model with h=24.

python -m benchmarks.forecaster_calls
"""

import timeit

import numpy as np

import elman_engine as ee

STREAMS, HISTORY = 2000, 500


def best_seconds(call, number):
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def serving_costs(model, states, count):
    slots, row = np.arange(count), ee.Panel.of([np.array([10.0])] * count, [np.array([HISTORY])] * count)
    clock, number = np.tile(np.arange(24), (count, 1)), max(1000 // count, 3)

    def advance():
        row.clock[:] += 1
        model.advance(states, slots, row)

    return best_seconds(advance, number), best_seconds(
        lambda: model.forecast(states, slots, clock, None, (0.1, 0.5, 0.9)), number
    )


def main():
    ee.set_threads(1)
    y = 10 + np.sin(np.arange(HISTORY) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.2, HISTORY)
    task = [ee.Column("y")], ee.Calendar(3600), ee.Roles("y"), ee.ForecastSettings(h=24)
    model, panel = ee.train_forecaster(ee.Panel.of([y]), *task).model, ee.Panel.of([y] * STREAMS)
    states, skip = model.start(STREAMS), np.full(STREAMS, HISTORY)
    seconds = best_seconds(lambda: model.absorb(states, np.arange(STREAMS), panel, skip), 1)
    print(f"state: {states.statistics[0].nbytes + states.hidden[0].nbytes} bytes a stream")
    print(f"statistics alone: {1e9 * seconds / len(panel.values):.0f} ns a row")
    for count in (1, STREAMS):
        advance, forecast = (1e6 * cost / count for cost in serving_costs(model, states, count))
        print(f"{count} streams a call: advance {advance:.1f} us a stream, forecast {forecast:.1f} us")


if __name__ == "__main__":
    main()
