package seqcsv

import (
	"fmt"
	"strings"
	"testing"
)

func describe(file, table string) string {
	rows, err := Read(strings.NewReader(file), table)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, row := range rows {
		if row.Err != nil {
			all = append(all, fmt.Sprintf("line %d: %v", row.Line, row.Err))
		} else {
			all = append(all, fmt.Sprint(row.Key, " ", row.First, row.Step, row.Cache))
		}
	}
	return strings.Join(all, "; ")
}

func TestEachToolsFileGivesTheSameSequences(t *testing.T) {
	const time = "2026-01-02 03:04:05"
	for tool, file := range map[string]string{
		"Workbench": "biz_tag,max_id,step,description,update_time\n" +
			"order,12001,2000,\"a \"\"b\"\",\nc\",T\n用户,1,10,NULL,T\n",
		"phpMyAdmin": `"order","12001","2000","a","T"` + "\n" + `"用户","1","10",NULL,"T"`,
		"Excel": "\uFEFFsep=;\r\nLeaf;;\r\n\r\nSTEP;Biz Tag;Max-ID;\r\n" +
			"2.000;order;12.001,00;\r\n;;;\r\n10; 用户 ;1;\r\n",
		"batch": "biz_tag\tmax_id\tstep\tdescription\tupdate_time\n" +
			"order\t12001\t2000\t\"a\\nb\tT\n用户\t1\t10\t5\"\tT\n",
		"dump":        "order\t12001\t2000\ta\\\n\\\tb\tT\n用户\t1\t10\t\\N\tT\n",
		"outfile":     `"order",12001,2000,"a \"b\", c\\","T"` + "\r\n" + `"用户",1,10,\N,"T"` + "\r\n",
		"bare commas": "order,12001,2000,a\\, b,T\n用户,1,10,\xb6\xa9\xb5\xa5,T\n",
		"table": "+--+--+\n| biz_tag | max_id | step |\n+--+--+\n" +
			"| order |  12001 | 2000 |\n| 用户 | 1 | 10 |\n+--+--+\n2 rows in set (0.00 sec)\n",
	} {
		if got := describe(strings.ReplaceAll(file, "T\n", time+"\n"), "leaf"); got != "order 12001 1 2000; 用户 1 1 10" {
			t.Errorf("%s: %s", tool, got)
		}
	}
}

func TestSequencesGoOnAboveTheTable(t *testing.T) {
	const leaf, tinyid = "biz_tag,max_id,step\n", "biz_type,max_id,step,delta,remainder\n"
	for _, c := range []struct{ file, table, want string }{
		{
			tinyid + "a,100,1000,1,0\nb,101,1000,2,1\nc,100,1000,2,1\nd,100,NULL,10,3", "",
			"a 101 1 1000; b 103 2 500; c 101 2 500; d 103 10 0",
		},
		{"7\ta\t1\t100\t10\t2\t0\tT\tT\t9\n", "tinyid", "a 102 2 5"},
		{
			leaf + "a,123456789012345678,1\nb,123456789012345000,1", "",
			"a 123456789012345678 1 1; b 123456789012345999 1 1",
		},
		{leaf + "a,1.23457E+17,1", "", "may have been rounded"},
		{leaf + "a,1,1\nb,12", "", "a 1 1 1; line 3: it ends at its max_id"},
		{leaf + "a,b,5,1", "", "line 2: it has 4 cells"},
		{leaf + "a,NULL,1\n,1,1", "", `line 2: its max_id "NULL" is not a whole number; line 3: its biz_tag is empty`},
		{tinyid + "a,9223372036854775807,1,1,0", "", "no values left"},
		{tinyid + "a,1,1,2,2", "", "must be above its remainder"},
		{"biz_type,max_id\na,1", "", "lacks the column delta"},
		{leaf, "tinyid", "not the table of tinyid"},
		{"a,1,1,x,T", "", "give --table"},
		{"a,1,1", "leaf", "it has"},
	} {
		if got := describe(c.file, c.table); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q, not %q", c.file, got, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("biz_type,max_id,step,delta,remainder\na,1,2,3,1\n")
	f.Add("\"a\\\"\",1,2,\\N,x\n")
	f.Fuzz(func(t *testing.T, file string) {
		for _, table := range []string{"leaf", "tinyid"} {
			rows, _ := Read(strings.NewReader(file), table)
			for _, row := range rows {
				if row.Err == nil && (row.Key == "" || row.First < 0 || row.Step < 1 || row.Cache < 0) {
					t.Errorf("%+v is no sequence", row)
				}
			}
		}
	})
}
