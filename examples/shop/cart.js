export const CART = [
  { name: "tea", price: 4, count: 3 },
  { name: "mug", price: 9, count: 1 },
];

export const total = (cart) => cart.reduce((sum, item) => sum + item.price, 0);
