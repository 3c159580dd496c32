//go:build compare && linux

package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/protocol/bench"
)

var (
	backupCPU, restoreCPU = lower("backup CPU µs/msg"), lower("restore CPU µs/msg")
	moveCPU, purgeCPU     = lower("move CPU µs/msg"), lower("purge CPU µs/msg")
	expiryCPU             = lower("expire to dead letters CPU µs/msg")
)

// operations are what is done through HTTP or the command line.
func operations() []workload {
	return []workload{
		{name: "http-sends", round: httpSendsRound, shape: durable16, baseline: "durable-16"},
		{name: "operate-20k", round: operateRound, shape: filling.counted(20_000), cold: true},
		{name: "operate-200k", round: operateRound, shape: filling.counted(200_000), cold: true, baseline: "operate-20k"},
	}
}

// httpSendsRound has each producer wait for the answer to each POST. Nobody consumes.
func httpSendsRound(b generator, w workload) ([]report.Figure, error) {
	each, body := b.scaled(1000), bytes.Repeat([]byte{'x'}, kibibyte)
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: w.shape.Producers}}
	defer client.CloseIdleConnections()
	post := func() error {
		response, err := client.Post("http://"+b.http+"/api/message/posted?type=queue", "text/plain", bytes.NewReader(body))
		if err != nil {
			return err
		}
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("a POST was answered with %s: %s", response.Status, answer)
		}
		return errors.Join(err, response.Body.Close())
	}
	var elapsed time.Duration
	cost, err := b.cost(w.name, each*w.shape.Producers, func() error {
		var producers sync.WaitGroup
		began, errs := time.Now(), make([]error, w.shape.Producers)
		for i := range errs {
			producers.Go(func() {
				for n := 0; n < each && errs[i] == nil; n++ {
					errs[i] = post()
				}
			})
		}
		producers.Wait()
		elapsed = time.Since(began)
		return errors.Join(errs...)
	})
	return []report.Figure{figure(rate, float64(each*w.shape.Producers)/elapsed.Seconds()), figure(cpu, cost)}, err
}

// operateRound fills a queue, backs it up, restores that to another folder, moves the messages and purges them.
// Then it lets as many expire. CPU is that of the broker and the command together.
func operateRound(b generator, w workload) (figures []report.Figure, err error) {
	load, dir := b.load(w.shape), b.t.TempDir()
	count := b.scaled(int(load.Count))
	load.Count = int64(count)
	phase := func(suffix string, metric report.Metric, work func() error) {
		if err == nil {
			cost, own := 0.0, cpuTime(os.Getpid()) // which includes the commands that have ended
			cost, err = b.cost(w.name+suffix, count, work)
			if metric == backupCPU || metric == restoreCPU {
				cost += micros(cpuTime(os.Getpid())-own) / float64(count)
			}
			figures = append(figures, figure(metric, cost))
		}
	}
	fill := func() error {
		_, err := bench.Run(b.ctx, load)
		return err
	}
	command := func(args ...string) func() error {
		return func() error {
			cmd := harness.Command(b.binary, args...)
			cmd.Env = append(cmd.Environ(), "FERRY_URL=http://"+b.http)
			output, err := cmd.CombinedOutput()
			if err != nil || !strings.Contains(strings.ReplaceAll(string(output), ",", ""), strconv.Itoa(count)) {
				return errors.Join(fmt.Errorf("ferry %s did not report %d messages: %s", args[0], count, output), err)
			}
			return nil
		}
	}
	file := filepath.Join(dir, "backup")
	phase("-fill", fillCPU, fill)
	phase("-backup", backupCPU, command("backup", file))
	phase("-restore", restoreCPU, command("restore", file, "--data", filepath.Join(dir, "data")))
	phase("-move", moveCPU, command("move", load.Routes[0].To, "moved", "--yes"))
	phase("-purge", purgeCPU, command("purge", "moved", "--yes"))

	const perMillisecond = 100 // slower than any fill, so that all wait at once
	expires := time.Now().UnixMilli() + int64(count/perMillisecond)
	load.Headers = [][]string{{"expires", strconv.FormatInt(expires, 10)}}
	if err == nil {
		err = fill()
	}
	phase("-expire", expiryCPU, func() error { return b.awaitDepth("ActiveMQ.DLQ", count) })
	return figures, err
}

func (b generator) awaitDepth(queue string, want int) error {
	for deadline := time.Now().Add(startLimit); time.Now().Before(deadline) && b.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		response, err := http.Get("http://" + b.http + "/api/v1/destinations/" + queue)
		if err != nil {
			return err
		}
		var described struct{ Depth int }
		if err := errors.Join(json.NewDecoder(response.Body).Decode(&described), response.Body.Close()); err != nil || described.Depth == want {
			return err
		}
	}
	return fmt.Errorf("%s did not come to hold %d messages", queue, want)
}
