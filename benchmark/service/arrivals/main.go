// The callers of a service: HTTP requests at random moments, each timed from when it was due, so that a service which
// falls behind is charged for the wait. Each line of input, `<port> <path> <rate> <seconds> <seed>`, is one run, and
// is answered with a line of JSON. The same seed gives the same moments.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Each carries one request at a time. They are all opened before a service's first run, and kept.
const connectionCount = 512

// A service that is this far behind gets no more requests in that run.
const maxLag = time.Second

// A service that leaves a request unanswered for this long has hung.
const replyTimeout = 30 * time.Second

type connection struct {
	net.Conn
	onReply chan func()
}

// pool hands out the connection that was used last, as HTTP clients do.
type pool struct {
	freed *sync.Cond
	idle  []*connection
}

func main() {
	pools := map[int]*pool{}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		var port int
		var path string
		var rate, seconds float64
		var seed int64
		must(fmt.Sscan(orders.Text(), &port, &path, &rate, &seconds, &seed))
		if pools[port] == nil {
			pools[port] = newPool(port)
		}
		figures := pools[port].run(path, moments(rate, seconds, seed))
		fmt.Println(string(must(json.Marshal(figures))))
	}
}

// moments is a Poisson process: the gaps are exponential.
func moments(rate, seconds float64, seed int64) []time.Duration {
	random := rand.New(rand.NewSource(seed))
	var due []time.Duration
	for at := 0.0; at < seconds; at += random.ExpFloat64() / rate {
		due = append(due, time.Duration(at*float64(time.Second)))
	}
	return due
}

func (p *pool) run(path string, due []time.Duration) map[string]any {
	request := []byte("GET " + path + " HTTP/1.1\r\nHost: service\r\n\r\n")
	latenciesMs := make([]float64, len(due))
	var open sync.WaitGroup
	start := time.Now()
	hung := time.AfterFunc(due[len(due)-1]+replyTimeout, func() { log.Fatal("arrivals: the service does not answer") })
	sentCount := 0
	for i, at := range due {
		sleep(at - time.Since(start))
		if time.Since(start)-at > maxLag {
			break
		}
		c := p.take()
		open.Add(1)
		c.onReply <- func() {
			latenciesMs[i] = float64(time.Since(start)-at) / float64(time.Millisecond)
			open.Done()
		}
		must(c.Write(request))
		sentCount++
	}
	open.Wait()
	hung.Stop()
	latenciesMs = latenciesMs[:sentCount]
	slices.Sort(latenciesMs)
	return map[string]any{
		"requests":   sentCount,
		"fellBehind": sentCount < len(due),
		"p50Ms":      latenciesMs[sentCount/2],
		"p99Ms":      latenciesMs[sentCount*99/100],
	}
}

// sleep asks the kernel, since Go's own timers round a short wait up to a millisecond and would bunch the requests.
func sleep(duration time.Duration) {
	for until := time.Now().Add(duration); duration > 0; duration = time.Until(until) {
		timeout := syscall.NsecToTimeval(duration.Nanoseconds())
		syscall.Select(0, nil, nil, nil, &timeout)
	}
}

func newPool(port int) *pool {
	p := &pool{freed: sync.NewCond(&sync.Mutex{})}
	for range connectionCount {
		c := &connection{must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))), make(chan func(), 1)}
		p.put(c)
		go p.readReplies(c)
	}
	return p
}

// readReplies expects status 204, which has no body, so a reply ends at its first empty line.
func (p *pool) readReplies(c *connection) {
	for lines := bufio.NewScanner(c); lines.Scan(); {
		if status := lines.Text(); len(status) < 12 || status[9:12] != "204" {
			log.Fatal("arrivals: the service answered ", status)
		}
		for lines.Scan() && len(lines.Bytes()) > 0 {
		}
		(<-c.onReply)()
		p.put(c)
	}
}

func (p *pool) take() *connection {
	p.freed.L.Lock()
	defer p.freed.L.Unlock()
	for len(p.idle) == 0 {
		p.freed.Wait()
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *pool) put(c *connection) {
	p.freed.L.Lock()
	defer p.freed.L.Unlock()
	p.idle = append(p.idle, c)
	p.freed.Signal()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal("arrivals: ", err)
	}
	return value
}
