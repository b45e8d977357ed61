package sandbox

import (
	"fmt"

	"github.com/yuin/gopher-lua/ast"
)

// gopher-lua cannot bound memory. So each piece of syntax that can allocate
// much is rewritten to go through one of these globals, which no script can spell.
const (
	concatHook   = "(concat)"
	newTableHook = "(new table)"
	closureHook  = "(closure)"
	numberHook   = "(number)" // gopher-lua would read "010" as octal
	intoHook     = "(into)"   // gives the table of an assignment to the indexHook that follows
	indexHook    = "(index)"
)

type instrumenter struct {
	nesting  int
	closures int // in the statement at hand
	err      error
}

func instrument(chunk []ast.Stmt) ([]ast.Stmt, error) {
	var in instrumenter
	in.block(&chunk)
	return chunk, in.err
}

// enter reports whether to go on, and must be followed by leave.
func (in *instrumenter) enter(line int) bool {
	in.nesting++
	if in.nesting > maxNesting && in.err == nil {
		in.err = fmt.Errorf("%s:%d: the script is nested more than %d deep", chunkName, line, maxNesting)
	}
	return in.err == nil
}

func (in *instrumenter) leave() { in.nesting-- }

func (in *instrumenter) block(statements *[]ast.Stmt) {
	var rewritten []ast.Stmt
	for _, statement := range *statements {
		outer := in.closures
		in.closures = 0
		if in.enter(statement.Line()) {
			statement = inTurn(statement)
			in.statement(statement)
		}
		in.leave()
		// The compiler knows a function by its place, so it cannot be wrapped. It is charged for before its statement.
		if in.closures > 0 {
			count := &ast.NumberExpr{Value: fmt.Sprint(in.closures)}
			count.SetLine(statement.Line())
			rewritten = append(rewritten, &ast.FuncCallStmt{Expr: hook(closureHook, count, count)})
		}
		rewritten, in.closures = append(rewritten, statement), outer
	}
	*statements = rewritten
}

// inTurn gives an assignment to several targets temporaries, without which gopher-lua gets a, b = b, a wrong.
func inTurn(statement ast.Stmt) ast.Stmt {
	s, isAssignment := statement.(*ast.AssignStmt)
	if !isAssignment || len(s.Lhs) == 1 {
		return statement
	}
	places, values := &ast.LocalAssignStmt{}, &ast.LocalAssignStmt{Exprs: s.Rhs}
	declare := func(in *ast.LocalAssignStmt) ast.Expr {
		temporary := &ast.IdentExpr{Value: fmt.Sprintf("(%d)", len(places.Names)+len(values.Names))}
		temporary.SetLine(s.Line())
		in.Names = append(in.Names, temporary.Value)
		return temporary
	}
	block := &ast.DoBlockStmt{Stmts: []ast.Stmt{values}}
	for _, target := range s.Lhs {
		if field, isField := target.(*ast.AttrGetExpr); isField {
			places.Exprs = append(places.Exprs, field.Object, field.Key)
			field.Object, field.Key = declare(places), declare(places)
		}
		block.Stmts = append(block.Stmts, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{declare(values)}})
	}
	if len(places.Names) > 0 {
		block.Stmts = append([]ast.Stmt{places}, block.Stmts...)
	}
	for _, part := range block.Stmts {
		part.SetLine(s.Line())
	}
	return block
}

// numbers rewrites expressions whose values are used as numbers.
func (in *instrumenter) numbers(places ...*ast.Expr) {
	in.rewrite(places...)
	for _, place := range places {
		switch (*place).(type) {
		case nil, *ast.NumberExpr, *ast.ArithmeticOpExpr, *ast.UnaryMinusOpExpr, *ast.UnaryLenOpExpr:
		default:
			*place = hook(numberHook, *place, *place)
		}
	}
}

func (in *instrumenter) statement(statement ast.Stmt) {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		in.list(s.Rhs)
		for _, target := range s.Lhs {
			if field, isField := target.(*ast.AttrGetExpr); isField {
				in.rewrite(&field.Object, &field.Key)
				field.Object, field.Key = hook(intoHook, field, field.Object), hook(indexHook, field, field.Key)
			}
		}
	case *ast.LocalAssignStmt:
		in.list(s.Exprs)
	case *ast.FuncCallStmt:
		in.rewrite(&s.Expr)
	case *ast.DoBlockStmt:
		in.block(&s.Stmts)
	case *ast.WhileStmt:
		in.rewrite(&s.Condition)
		in.block(&s.Stmts)
	case *ast.RepeatStmt:
		in.rewrite(&s.Condition)
		in.block(&s.Stmts)
	case *ast.IfStmt:
		in.rewrite(&s.Condition)
		in.block(&s.Then)
		in.block(&s.Else)
	case *ast.NumberForStmt:
		in.numbers(&s.Init, &s.Limit, &s.Step)
		in.block(&s.Stmts)
	case *ast.GenericForStmt:
		in.list(s.Exprs)
		in.block(&s.Stmts)
	case *ast.FuncDefStmt:
		in.expression(s.Func)
	case *ast.ReturnStmt:
		in.list(s.Exprs)
	}
}

func (in *instrumenter) list(expressions []ast.Expr) {
	for i := range expressions {
		in.rewrite(&expressions[i])
	}
}

func (in *instrumenter) rewrite(places ...*ast.Expr) {
	for _, place := range places {
		if *place == nil {
			continue
		}
		if in.enter((*place).Line()) {
			*place = in.expression(*place)
		}
		in.leave()
	}
}

func (in *instrumenter) expression(expression ast.Expr) ast.Expr {
	switch e := expression.(type) {
	case *ast.StringConcatOpExpr:
		in.rewrite(&e.Lhs, &e.Rhs)
		return hook(concatHook, e, e.Lhs, e.Rhs)
	case *ast.TableExpr:
		for _, field := range e.Fields {
			in.rewrite(&field.Key, &field.Value)
			if field.Key != nil {
				keepOneValue(field.Value)
			}
			if _, isName := field.Key.(*ast.StringExpr); field.Key != nil && !isName {
				field.Key = hook(indexHook, e, field.Key, &ast.TrueExpr{})
			}
		}
		return hook(newTableHook, e, e, &ast.NumberExpr{Value: fmt.Sprint(len(e.Fields))})
	case *ast.AttrGetExpr:
		in.rewrite(&e.Object, &e.Key)
	case *ast.FuncCallExpr:
		in.rewrite(&e.Func, &e.Receiver)
		in.list(e.Args)
	case *ast.LogicalOpExpr:
		in.rewrite(&e.Lhs, &e.Rhs)
	case *ast.RelationalOpExpr:
		in.rewrite(&e.Lhs, &e.Rhs)
	case *ast.ArithmeticOpExpr:
		in.numbers(&e.Lhs, &e.Rhs)
	case *ast.UnaryMinusOpExpr:
		in.numbers(&e.Expr)
	case *ast.UnaryNotOpExpr:
		in.rewrite(&e.Expr)
	case *ast.UnaryLenOpExpr:
		in.rewrite(&e.Expr)
	case *ast.FunctionExpr:
		in.closures++
		in.block(&e.Stmts)
	}
	return expression
}

func keepOneValue(expression ast.Expr) {
	switch e := expression.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
}

// hook makes a call to one of the hooks, with exactly these arguments, for one result.
func hook(name string, at ast.Expr, args ...ast.Expr) ast.Expr {
	keepOneValue(args[len(args)-1])
	call := &ast.FuncCallExpr{Func: &ast.IdentExpr{Value: name}, Args: args, AdjustRet: true}
	for _, node := range append([]ast.Expr{call, call.Func}, args...) {
		if node.Line() == 0 {
			node.SetLine(at.Line())
			node.SetLastLine(at.LastLine())
		}
	}
	return call
}
