// Package sim runs the real lock and state protocols against simulated stores,
// networks and clocks, in virtual time, and checks every promise as it goes. It has
// only tests. docs/internals/simulation.md describes the model.
package sim
