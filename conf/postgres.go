package conf

import "errors"

// Postgres is the settings of the database for links and jobs. It is not used if URL is empty.
type Postgres struct {
	URL, ListenURL, Password string
	Writers                  int
}

func (s *settings) declarePostgres() {
	p := &s.Postgres
	s.add("postgres", "", "keep links, jobs and schedules in this database, such as postgres://nextid@db:5432/nextid",
		text(&p.URL, databaseURLKind))
	s.add("postgres-password-file", "", "a file that holds its password; PGPASSWORD and ~/.pgpass work too",
		path(&s.postgresPasswordFile))
	s.add("postgres-listen", "", "the same database without a pooler, for LISTEN (default: postgres)",
		text(&p.ListenURL, databaseURLKind))
	s.add("postgres-writers", "2", "how many of this server's commits to it may be under way at once",
		integer(&p.Writers, 1, 64))
}

func (s *settings) finishPostgres() error {
	p := &s.Postgres
	switch {
	case p.URL == "" && s.flags.Changed("postgres"):
		return errors.New("postgres is empty; to do without it, leave it out")
	case p.URL == "" && p.ListenURL+s.postgresPasswordFile != "":
		return errors.New("there are settings for PostgreSQL, but postgres is not set")
	}
	return readPassword("postgres-password", s.postgresPasswordFile, &p.Password)
}
