// One file, so that all tests share one browser and one recording.

import "./suites/walk.js";
import "./suites/graphs.js";
import "./suites/flamegraph-file.js";
import "./suites/process.js";
import "./suites/heaps.js";
import "./suites/faults.js";
import "./suites/tasks.js";
import "./suites/peak-and-churn.js";
import "./suites/waste.js";
import "./suites/everywhere.js";
import "./suites/statements.js";
import "./suites/model.js";
import "./suites/runs.js";
import "./suites/properties.js";
import "./suites/inputs.js";
