package engine

// SecondFormat is the version of the stored data that added all of these, which the first release would misread.
//
//   - Hashes, bitmaps, and filters with a window or a mirror.
//   - Series, pools of workers, the tokens of ONCE, and the counters of IDs for past times.
//   - Links with tags, with keys that are not plain, or that pass a query on.
//   - Jobs' pauses, priorities, timeouts and graphs, cancelled jobs, and the UNIQUE keys of evicted jobs.
//   - Groups of filters in a cluster, a member of etcd in a data folder, and collections in a database.
const SecondFormat = 2
