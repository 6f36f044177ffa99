// The service on franz-go and net/http. ../service.js describes its arguments and how it talks to the harness.
package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type produceCounter struct{ atomic.Int64 }

func (c *produceCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		c.Add(1)
	}
}

func main() {
	brokers, topic, keys, values, setting := os.Args[1], os.Args[2], lines(os.Args[3]), lines(os.Args[4]), os.Args[5]
	var produceCount produceCounter
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		// The default is snappy, and the other clients do not compress.
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.WithHooks(&produceCount),
	}
	if setting == "linger-0" {
		options = append(options, kgo.ProducerLinger(0))
	}
	client, err := kgo.NewClient(options...)
	check(err)

	var sentCount atomic.Int64
	http.HandleFunc("/bare", func(reply http.ResponseWriter, _ *http.Request) { reply.WriteHeader(http.StatusNoContent) })
	http.HandleFunc("/event", func(reply http.ResponseWriter, _ *http.Request) {
		i := int(sentCount.Add(1))
		record := &kgo.Record{Topic: topic, Key: keys[i%len(keys)], Value: values[i%len(values)]}
		// Not ProduceSync, which would end the linger of every other request.
		acknowledged := make(chan error, 1)
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { acknowledged <- err })
		check(<-acknowledged)
		reply.WriteHeader(http.StatusNoContent)
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go http.Serve(listener, nil)

	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		fmt.Println(produceCount.Load())
	}
}

func lines(path string) [][]byte {
	text, err := os.ReadFile(path)
	check(err)
	return bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
