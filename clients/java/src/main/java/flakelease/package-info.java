/**
 * Mints Snowflake IDs that cannot repeat, in process, under a lease from a flakelease cluster.
 *
 * <pre>{@code
 * try (var agent = Agent.builder("http://127.0.0.1:7400").holder("orders").connect()) {
 *     long id = agent.nextId();
 * }
 * }</pre>
 *
 * <p>A lease grants some worker IDs for a window of time, and the windows of one worker never
 * overlap. An {@link flakelease.Agent} mints only inside its window, and otherwise throws a
 * {@link flakelease.MintException}. So a wrong clock or a lost cluster can cost availability, but
 * never uniqueness.
 *
 * <p>No method takes null. Epochs are unsigned numbers; IDs and counters' values are never
 * negative.
 */
package flakelease;

// The classes that are not public are a port of the Rust agent. The pure ones read no clock and do
// no I/O, and the tests replay the Rust agent's traces on them.
//
//   job       pure                                        at the edge
//   mint      Space, Window, Generator, Halt              Minter, Clocks
//   lease     Keeper, Tokens, LeaseRecord, Schedule,      LeaseClient, LeaseDriver, SystemTokens
//             Leaseholder, and their messages
//   counter   Stock, Meter, Retry, Supply, CounterKeeper  CounterClient, CounterDriver, Registry,
//                                                         CounterEntry, ClusterRefill
//   wire      Json, Fields, Answer, Evidence, Endpoints   Requests, Http, HttpReader, Credentials,
//                                                         WatchedFile
//   thread                                                AgentThread, Shared, Counts, Latest, Log
