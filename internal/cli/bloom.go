package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/bloom"
)

var bloomCommand = subcommand{
	name: "bloom", summary: "import or export a Bloom filter", verbs: []string{"import", "export"},
	usage: `Moves a Bloom filter of any size to or from a running server.

Usage:
  nextid bloom export KEY FILE [--guava]
  nextid bloom import KEY FILE             from an export, or from Guava's writeTo
  nextid bloom import KEY --from SERVER    from a running RedisBloom or nextid

Items added during a move may be left out.
`,
	declare: declareBloom,
}

// A source gives a filter as a dump: its header, and then its bitmaps in order.
type source interface {
	header(ctx context.Context) ([]byte, error)
	// next is called until it has given all the bytes that the header calls for.
	next(ctx context.Context) ([]byte, error)
	// verify is called before the last chunk is passed on, so that a bad copy is never completed.
	verify(ctx context.Context) error
}

// A sink takes a dump. An iterator is one more than the offset at which its chunk ends.
type sink func(iterator int64, chunk []byte) error

type bloomFlags struct {
	server        *endpoint
	asGuava       bool
	from, fromKey string
}

func declareBloom(flags *pflag.FlagSet) action {
	f := &bloomFlags{server: serverFlags(flags)}
	flags.BoolVar(&f.asGuava, "guava", false, "export in the form that Guava's readFrom takes")
	flags.StringVar(&f.from, "from", "", "the server to import from, written as for --server")
	flags.StringVar(&f.fromKey, "from-key", "", "the key there, if it differs")
	return f.run
}

func (f *bloomFlags) run(ctx context.Context, line commandLine) error {
	pulling := line.verb == "import" && len(line.args) == 1 && f.from != "" && !f.asGuava
	if !pulling && (len(line.args) != 2 || f.from+f.fromKey != "") {
		return usageErrorf("expected export KEY FILE, import KEY FILE, or import KEY --from SERVER")
	}
	client, err := f.server.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()

	key := line.args[0]
	switch {
	case line.verb == "export":
		return exportFile(ctx, &serverSource{client: client, key: key}, line.args[1], f.asGuava)
	case pulling:
		other, err := endpoint{address: f.from}.connect(ctx)
		if err != nil {
			return err
		}
		defer other.Close()
		return load(ctx, &serverSource{client: other, key: cmp.Or(f.fromKey, key)}, client, key)
	}
	return withFileSource(line.args[1], func(file source) error { return load(ctx, file, client, key) })
}

func load(ctx context.Context, from source, client *redis.Client, key string) error {
	if err := refuseOtherServer(ctx, client); err != nil {
		return err
	}
	begun := false
	err := copyDump(ctx, from, func(iterator int64, chunk []byte) error {
		err := client.BFLoadChunk(ctx, key, iterator, chunk).Err()
		if redis.HasErrorPrefix(err, "received bad data: the key already holds a filter") {
			return fmt.Errorf("loading %q: the key already holds a filter; DEL it, or import to another key", key)
		}
		if err != nil {
			return fmt.Errorf("loading %q: %w", key, err)
		}
		begun = true
		return nil
	})
	if err != nil && begun {
		return fmt.Errorf("%w; the key is partly loaded, "+
			"and answers with an error until you import it again or DEL it", err)
	}
	return err
}

// refuseOtherServer fails unless the server is nextid.
// RedisBloom could misread the header, which is sent without its trailer.
func refuseOtherServer(ctx context.Context, client *redis.Client) error {
	hello, err := fieldsOf(client.Do(ctx, "HELLO")) // Unlike INFO, it is open to every user.
	if err != nil && !redis.HasErrorPrefix(err, "unknown command") {
		return fmt.Errorf("asking %s what it is: %w", client.Options().Addr, err)
	}
	if hello["server"] != "nextid" {
		return fmt.Errorf("%s is not nextid, and could misread the filter; name a nextid server with --server",
			client.Options().Addr)
	}
	return nil
}

func copyDump(ctx context.Context, from source, to sink) error {
	header, err := from.header(ctx)
	if err != nil {
		return err
	}
	design, err := bloom.ParseHeader(header)
	if err != nil {
		return fmt.Errorf("the filter cannot be moved: %w", err)
	}
	err = to(1, bloom.TrimTrailer(header))
	p := newProgress(design.Bytes(), "bytes")
	defer p.show()
	for p.done < p.total && err == nil {
		var chunk []byte
		if chunk, err = from.next(ctx); err != nil {
			return err
		}
		end := p.done + int64(len(chunk))
		if len(chunk) == 0 || end > p.total {
			return errors.New("the filter's bitmaps do not match its header")
		}
		if end == p.total {
			err = from.verify(ctx)
		}
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = to(end+1, chunk)
		}
		if err == nil {
			p.add(len(chunk))
		}
	}
	return err
}

type serverSource struct {
	client   *redis.Client
	key      string
	iterator int64
	first    []byte
}

func (s *serverSource) dump(ctx context.Context, iterator int64) (redis.ScanDump, error) {
	chunk, err := s.client.BFScanDump(ctx, s.key, iterator).Result()
	if err != nil {
		err = fmt.Errorf("reading %q from %s: %w", s.key, s.client.Options().Addr, err)
	}
	return chunk, err
}

func (s *serverSource) header(ctx context.Context) (data []byte, err error) {
	s.first, err = s.next(ctx)
	return s.first, err
}

func (s *serverSource) next(ctx context.Context) ([]byte, error) {
	chunk, err := s.dump(ctx, s.iterator)
	s.iterator = chunk.Iter
	return []byte(chunk.Data), err
}

// verify looks for signs that the key was given another filter, whose bits would give false negatives.
func (s *serverSource) verify(ctx context.Context) error {
	again, err := s.dump(ctx, 0)
	if err != nil {
		return err
	}
	before, err1 := bloom.ParseHeader(s.first)
	after, err2 := bloom.ParseHeader([]byte(again.Data))
	after.Layers = after.Layers[:min(len(after.Layers), len(before.Layers))]
	_, itemsBefore := before.Counts()
	_, itemsAfter := after.Counts()
	if errors.Join(err1, err2, before.Mismatch(after)) != nil || itemsAfter < itemsBefore {
		return fmt.Errorf("%q was replaced while it was being read", s.key)
	}
	return nil
}
